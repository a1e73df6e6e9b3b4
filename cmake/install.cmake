# The installed tree holds no absolute path, so it may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/kiln")
install(TARGETS kiln_static kiln_shared EXPORT kiln)
install(DIRECTORY include/kiln DESTINATION include)
# kiln.h needs it, on machines that have no DLPack of their own.
install(FILES "${KILN_dlpack_FOLDER}/dlpack/dlpack.h" DESTINATION include/kiln)
install(FILES third_party/dlpack/LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/kiln" RENAME LICENSE.dlpack)

install(EXPORT kiln NAMESPACE kiln:: FILE kiln-targets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/kiln-config.cmake cmake/kiln-embed-bundle.cmake
              "${PROJECT_BINARY_DIR}/kiln-config-version.cmake"
        DESTINATION "${package_folder}")

file(RELATIVE_PATH prefix_from_pkgconfig "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
configure_file(cmake/kiln.pc.in kiln.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/kiln.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# The command looks for the emulator in ../lib, whatever the system calls its folder of libraries.
if(KILN_BUILD_TOOLS)
  install(TARGETS kiln_command EXPORT kiln RUNTIME DESTINATION bin)
  install(TARGETS kiln_emulator LIBRARY DESTINATION lib)
endif()
