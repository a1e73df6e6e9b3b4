#define CATCH_CONFIG_RUNNER
#include "tests/support/catch.hpp"
#include "tests/support/setup.hpp"

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--where") {
    return std::puts(kiln::test::where().c_str()) < 0 ? 1 : 0;
  }
  return Catch::Session().run(argc, argv) == 0 ? 0 : 1;
}
