#include "tools/cli/inspect/warnings.hpp"

#include "base/formatted.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/planners.hpp"
#include "tools/cli/hardware.hpp"
#include "tools/cli/table.hpp"

namespace kiln::cli {
namespace {

// Of a step's bytes. Less than this is not worth the reader's time.
constexpr double kLeastShare = 1.0 / 8;

bool is_temporary(const Program& program, int buffer) {
  return buffer >= 0 && program.buffers[program.base_of(buffer)].role == Buffer::Role::temporary;
}

bool is_large(const View& view, const Work& work) {
  return view.buffer >= 0 && static_cast<double>(distinct_bytes(view)) >= kLeastShare * work.bytes;
}

// Nothing, if the kernel has its own reasons, such as a wider dtype beside it.
std::optional<std::string> cause_of(const NarrowAccess& access, const Program& program) {
  const View& view = access.view;
  const int last = view.layout.rank() - 1;
  if (view.layout.shape[last] <= 1) return std::nullopt;
  if (view.layout.strides[last] != 1) {
    return formatted("neighbours in the kernel's order lie {} elements apart", view.layout.strides[last]);
  }
  const int alignment = run_alignment(program, view, last);
  const bool is_cut_up = access.bytes < access.chunk_bytes;
  if (alignment < kWidestAccess && (is_cut_up || access.bytes == size_of(view.dtype))) {
    return formatted("it is misaligned: {} at a multiple of {} bytes, and not of 16",
                     last == 0 ? "it starts" : "its rows start", alignment);
  }
  return is_cut_up
             ? std::optional("it is misaligned with the other tensors, or its rows hold no whole chunks")
             : std::nullopt;
}

void warn_of_accesses(const Program& program, const Launch& launch, const Work& work,
                      std::vector<std::string>& warnings) {
  for (const NarrowAccess& access : launch.narrow_accesses) {
    if (!is_large(access.view, work)) continue;
    const auto cause = cause_of(access, program);
    if (!cause) continue;
    const std::string warning =
        formatted("{} moves {} {} at a time, since {}", name_of_buffer(program, access.view.buffer),
                  access.bytes, access.bytes > 1 ? "bytes" : "byte", *cause);
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  }
}

// Nobody writes a promotion, so it is the cost that is hardest to see in a program.
std::optional<std::string> promotion_in(const Program& program, const Step& step, const Work& work) {
  const std::vector<View> inputs = views_of(step);
  const auto reads = [&](const View& view) {
    return std::ranges::count(inputs, view.buffer, &View::buffer) > 0;
  };
  const auto name_of_operand = [&](const View& view) {
    return view.buffer < 0 || is_temporary(program, view.buffer) ? "a computed value"
                                                                 : name_of_buffer(program, view.buffer);
  };
  for (const auto& [narrow, wide, from, to] : program.promotions) {
    if (!reads(narrow) && !reads(wide)) continue;
    const std::string cause = formatted("{} promotes {} from {} to {}", name_of_operand(wide),
                                        name_of_operand(narrow), name_of(from), name_of(to));
    for (const Store& store : step.stores) {
      const View& target = store.target;
      // The caller has chosen an argument's dtype.
      if (target.dtype == to && is_large(target, work) && distinct_bytes(target) > distinct_bytes(wide) &&
          program.buffers[program.base_of(target.buffer)].role != Buffer::Role::argument) {
        return formatted("{}, so {} is that wide too", cause, name_of_buffer(program, target.buffer));
      }
    }
    if (to == f64 && (work.unit == Unit::double_cores || work.unit == Unit::tensor_double) && reads(narrow) &&
        reads(wide)) {
      return cause + ", so the arithmetic is that wide too";
    }
  }
  return std::nullopt;
}

// Only where memory bounds both steps, and the second reads a good part of the program's bytes unchanged.
void warn_of_rereading(const Program& program, const Step& step, std::vector<std::string>& warnings) {
  constexpr double kMostOperationsPerByte = 10;
  const Work whole = {essential_bytes(program)};
  const auto streamed_by = [&](const Step& one) {
    const Work work = work_of(program, one);
    std::vector<View> views = views_of(one);
    std::erase_if(views, [&](const View& view) {
      return view.lookup || !is_large(view, whole) || work.operations > kMostOperationsPerByte * work.bytes;
    });
    return views;
  };
  std::set<int> named;
  for (const View& view : streamed_by(step)) {
    const auto meets = [&](const View& other) {
      return other.buffer == view.buffer && program.may_overlap(other, view);
    };
    for (Int earlier = &step - program.steps.data() - 1; earlier >= 0; --earlier) {
      if (std::ranges::any_of(program.steps[earlier].stores, meets, &Store::target)) break;
      if (std::ranges::any_of(streamed_by(program.steps[earlier]), meets) &&
          named.insert(view.buffer).second) {
        warnings.push_back(formatted("{} is read again, since this step cannot share a kernel with step {}",
                                     name_of_buffer(program, view.buffer), earlier + 1));
        break;
      }
    }
  }
}

}  // namespace

std::string name_of_buffer(const Program& program, int buffer) {
  if (!is_temporary(program, buffer)) return program.buffers[program.base_of(buffer)].name;
  std::set<int> earlier;
  for (const Step& step : program.steps) {
    for (const Store& store : step.stores) {
      const int written = program.base_of(store.target.buffer);
      if (written == program.base_of(buffer)) return formatted("temp{}", earlier.size() + 1);
      if (is_temporary(program, written)) earlier.insert(written);
    }
  }
  return "an empty temporary";
}

std::vector<std::string> warnings_for(const Program& program, const Step& step, const Candidate& candidate,
                                      const Target& target) {
  const Work work = work_of(program, step);
  std::vector<std::string> warnings;
  if (candidate.reason.ends_with(kGeneralReason)) {
    warnings.emplace_back("this is a general kernel, which is slower than one for these sizes");
  }
  for (const Launch& launch : candidate.launches) warn_of_accesses(program, launch, work, warnings);
  if (auto promotion = promotion_in(program, step, work)) warnings.push_back(std::move(*promotion));
  warn_of_rereading(program, step, warnings);
  for (const Store& store : step.stores) {
    const int index = store.target.buffer;
    if (!is_temporary(program, index)) continue;
    warnings.push_back(formatted("{} is a temporary: {} passes through memory to the step that reads it",
                                 name_of_buffer(program, index),
                                 to_string(store.target.dtype, store.target.layout.shape)));
  }
  if (candidate.launches.size() > 1 &&
      static_cast<double>(candidate.scratch_bytes) >= kLeastShare * work.bytes) {
    warnings.push_back(formatted("its {} launches pass {} through the workspace", candidate.launches.size(),
                                 size_text(candidate.scratch_bytes)));
  }
  if (work.unit >= Unit::tensor_tf32 && candidate.launches.back().kernel.template_name == "gemm_fma") {
    warnings.emplace_back("the product runs on the ordinary cores, and not on the tensor cores");
  }
  const auto roof = roof_of(target, work.unit);
  const Int blocks = std::ranges::max(candidate.launches, {}, &Launch::blocks).blocks;
  if (roof && roof->bound(work) != "launch" && 2 * blocks <= target.nominal_sms) {
    warnings.push_back(formatted("{} blocks leave most of {} SMs idle", blocks, target.nominal_sms));
  }
  return warnings;
}

}  // namespace kiln::cli
