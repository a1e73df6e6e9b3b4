// Where NVRTC may lie.
#pragma once

#include <string>
#include <vector>

namespace kiln::cuda {

struct NvrtcPlace {
  std::string path;    ///< For dlopen.
  std::string origin;  ///< Why Kiln looks there, such as "in CUDA_HOME".
};

/// In the order of preference. Files that are not there are left out, unless `setting` names one.
std::vector<NvrtcPlace> nvrtc_places(const std::string& setting);

/// For a message: all that `nvrtc_places` has looked at.
std::string describe_search(const std::string& setting);

}  // namespace kiln::cuda
