// What the handles of kiln/kiln.h point to.
#pragma once

#include "kiln/kiln.h"
#include "kiln/runtime.hpp"

struct kiln_runtime : kiln::Runtime {
  using Runtime::Runtime;
};

struct kiln_warmup : std::shared_future<void> {};
struct kiln_stream : kiln::Stream {};
struct kiln_event : kiln::Event {};
struct kiln_graph : kiln::Graph {};
struct kiln_pinned : std::shared_ptr<void> {};

struct kiln_operation : kiln::Operation {
  explicit kiln_operation(const Operation& prepared);

  std::vector<DLTensor> descriptions;  ///< Of the outputs.
};
