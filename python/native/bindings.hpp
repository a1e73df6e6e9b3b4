// The parts of kiln._native that other files than module.cpp bind.
#pragma once

#include "python/native/engine.hpp"
#include "python/native/gil.hpp"

namespace kiln::python {

/// Running, preparing and launching programs, and inferring their outputs.
void bind_programs(nb::module_& module, nb::class_<Engine>& engine);

/// Streams, events, graphs and pinned memory.
void bind_streams(const nb::module_& module, nb::class_<Engine>& engine);

}  // namespace kiln::python
