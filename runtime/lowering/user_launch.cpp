#include "runtime/lowering/user_launch.hpp"

#include <cmath>
#include <limits>

#include "base/fail.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/lowering/binding.hpp"

namespace kiln {
namespace {

using Triple = UserLaunch::Triple;

// CUDA's, on every architecture.
constexpr Triple kLargestGrid = {std::numeric_limits<int>::max(), 65535, 65535};
constexpr Triple kLargestBlock = {1024, 1024, 64};
constexpr Int kMostThreads = 1024;

Triple read_extents(Program& program, const Object& given, Int least, const Triple& most) {
  const Dims extents = given.as_integers(program);
  if (extents.empty() || extents.size() > most.size()) fail(ErrorCode::shape, "it takes 1 to 3 extents");
  Triple padded = {1, 1, 1};
  for (std::size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] < least || extents[i] > most.at(i)) {
      fail(ErrorCode::shape, "{} is not from {} to {}", extents[i], least, most.at(i));
    }
    padded.at(i) = extents[i];
  }
  return padded;
}

// The value of a scalar that no argument goes into, or of a bool or integer arithmetic, which freezes those
// that do.
std::optional<Scalar> known_value(Program& program, const Object& given) {
  const Array& array = given.as_array();
  if (array.is_integer_scalar()) return given.as_integer(program);
  if (array.is_scalar && array.node->form == Node::Form::constant) return array.node->number;
  if (array.node->form == Node::Form::scalar && array.node->parameter && array.dtype == boolean) {
    program.frozen.insert(*array.node->parameter);
    return array.node->number;
  }
  const double real = literal_of(array);
  return std::isnan(real) ? std::nullopt : std::optional<Scalar>(real);
}

std::string spelling_of(const Scalar& number) {
  if (number.dtype() == boolean) return number.integer() != 0 ? "true" : "false";
  if (number.dtype() == i64) return formatted("{}", number.integer());
  if (number.dtype() != f64 || !std::isfinite(number.number().real())) {
    fail(ErrorCode::dtype, "a real parameter must be finite, and none can be complex");
  }
  return formatted("{:#}", number.number().real());
}

class Launcher {
 public:
  Launcher(Program& program, const UserCodeState& kernel, const FindTarget& find_target)
      : program_(program), kernel_(kernel), find_target_(find_target), launch_{&kernel} {}

  void run(const std::vector<Object>& given) {
    Callee callee = {kernel_.name, {}, kernel_.arguments.size() + 2};
    for (const KernelArgument& argument : kernel_.arguments) callee.parameters.emplace_back(argument.name);
    callee.parameters.insert(callee.parameters.end(), kLaunchKeywords.begin(), kLaunchKeywords.end());
    callee.parameters.insert(callee.parameters.end(), kernel_.parameters.begin(), kernel_.parameters.end());
    const std::vector<Object> bound = bind_arguments(callee, given);
    const std::span arguments = std::span(bound).first(kernel_.arguments.size());
    const std::span geometry = std::span(bound).subspan(arguments.size(), kLaunchKeywords.size());

    read_geometry(geometry);
    read_parameters(std::span(bound).last(kernel_.parameters.size()), arguments);
    launch_.arguments.resize(arguments.size());
    // What it writes comes first, since a value that it reads may have to be copied out of the way.
    for (const bool is_written : {true, false}) {
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        const KernelArgument& declared = kernel_.arguments[i];
        if (declared.is_written != is_written) continue;
        launch_.arguments[i] = about(declared.name, [&] { return pass(declared, arguments[i]); });
      }
    }
    if (std::ranges::count(launch_.grid, 0) == 0) program_.steps.push_back({std::move(launch_), stores_});
  }

 private:
  void read_geometry(std::span<const Object> given) {
    launch_.grid = about("grid", [&] { return read_extents(program_, given[0], 0, kLargestGrid); });
    launch_.block = about("block", [&] { return read_extents(program_, given[1], 1, kLargestBlock); });
    if (const Int threads = launch_.block[0] * launch_.block[1] * launch_.block[2]; threads > kMostThreads) {
      fail(ErrorCode::shape, "'block' has {} threads, and the limit is {}", threads, kMostThreads);
    }
    if (!given[2].is_none()) launch_.shared_bytes = given[2].as_integer(program_);
    if (launch_.shared_bytes < 0) fail(ErrorCode::shape, "'shared_bytes' cannot be negative");
  }

  void read_parameters(std::span<const Object> given, std::span<const Object> arguments) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      const std::string& name = kernel_.parameters[i];
      about(name, [&] {
        if (given[i].is_none()) {
          launch_.types[name] = inferred(name, arguments);
        } else if (given[i].form == Object::Form::dtype) {
          launch_.types[name] = given[i].dtype;
        } else if (const auto value = given[i].form == Object::Form::array ? known_value(program_, given[i])
                                                                           : std::nullopt) {
          launch_.constants[name] = spelling_of(*value);
        } else {
          fail(ErrorCode::dtype,
               "a parameter is compiled in, so it must be a dtype, an integer, a bool or a literal");
        }
      });
    }
  }

  DType inferred(const std::string& type, std::span<const Object> arguments) const {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const KernelArgument& declared = kernel_.arguments[i];
      if (declared.is_pointer && declared.type == type) return as_tensor(arguments[i].as_array()).dtype;
    }
    fail(ErrorCode::argument, "the launch must give this parameter, as in {}=...", type);
  }

  DType dtype_of(const KernelArgument& declared) const {
    if (const auto found = launch_.types.find(declared.type); found != launch_.types.end()) {
      return found->second;
    }
    if (const auto dtype = find_dtype(declared.type)) return *dtype;
    fail(ErrorCode::dtype, "its type {} must be a dtype", declared.type);
  }

  UserLaunch::Argument pass(const KernelArgument& declared, const Object& given) {
    const DType dtype = dtype_of(declared);
    const Array& array = given.as_array();
    if (array.is_scalar == declared.is_pointer) {
      fail(ErrorCode::argument, "it takes a {}", declared.is_pointer ? "tensor" : "scalar");
    }
    if (!declared.is_pointer) return pass_scalar(dtype, given);
    if (array.dtype != dtype) {
      fail(ErrorCode::dtype, "it points to {}, but {} is {}", name_of(dtype), given.quoted(),
           name_of(array.dtype));
    }
    return {dtype, declared.is_written ? written(given) : read(given)};
  }

  View written(const Object& given) {
    const View view = find_target_(given);
    if (!is_contiguous(view.layout)) {
      fail(ErrorCode::shape, "the kernel writes through a pointer, so {} must be contiguous", given.quoted());
    }
    stores_.push_back({load_node(view), view});
    return view;
  }

  View read(const Object& given) {
    View view = stored_view(program_, given.array);
    const auto spoils = [&](const Store& store) { return program_.may_overlap(view, store.target); };
    if (is_contiguous(view.layout) && (given.is_place || std::ranges::none_of(stores_, spoils))) {
      return view;
    }
    return copy_to_temporary(program_, array_of(view)).node->view;
  }

  UserLaunch::Argument pass_scalar(DType dtype, const Object& given) {
    const Array& array = given.array;
    if (compute_dtype(dtype) != dtype) {
      fail(ErrorCode::dtype, "a scalar cannot be passed as {}; declare it as f32", name_of(dtype));
    }
    if (kind_of(array.dtype) > kind_of(dtype)) {
      fail(ErrorCode::dtype, "it is {}, which cannot hold {}", name_of(dtype), given.quoted());
    }
    if (array.node->form == Node::Form::scalar && array.node->parameter) {
      if (kind_of(dtype) == Kind::integer) program_.narrowed.emplace(*array.node->parameter, dtype);
      return {dtype, *array.node->parameter};
    }
    if (array.is_integer_scalar() && kind_of(dtype) >= Kind::real) {
      program_.frozen.insert(array.host->arguments.begin(), array.host->arguments.end());
      return {dtype, Scalar(array.host->value.checked_real(given.quoted()))};
    }
    const std::optional<Scalar> value = known_value(program_, given);
    if (!value) {
      fail(ErrorCode::argument, "{} must be a literal, a scalar argument, or arithmetic on integers",
           given.quoted());
    }
    if (kind_of(dtype) == Kind::integer) check_range(value->integer(), dtype);
    return {dtype, *value};
  }

  Program& program_;
  const UserCodeState& kernel_;
  const FindTarget& find_target_;
  UserLaunch launch_;
  std::vector<Store> stores_;
};

}  // namespace

void launch_user_kernel(Program& program, const UserCodeState& kernel, const std::vector<Object>& arguments,
                        const FindTarget& find_target) {
  Launcher(program, kernel, find_target).run(arguments);
}

}  // namespace kiln
