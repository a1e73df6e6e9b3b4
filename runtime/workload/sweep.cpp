#include "runtime/workload/sweep.hpp"

#include <ranges>

#include "runtime/core/layout.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/workload/definition.hpp"
#include "runtime/workload/sizes.hpp"

namespace kiln {
namespace {

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::vector<std::string> read_texts(const Json& list, std::string_view what) {
  require(list.is_array(), what, "a list");
  std::vector<std::string> texts;
  for (const Json& item : list) texts.push_back(text_of(item));
  return texts;
}

Sweep::Parameter read_parameter(const std::string& name, const Json& type) {
  require(!type.is_array() && !type.is_null(), "it",
          R"(a number, a string such as "f16[2,3]", or an object)");
  if (!type.is_object()) return {name, text_of(type)};
  check_fields(type, "a tensor", {"dtype", "shape", "strides", "align", "constant"});
  require(type.value("constant", Json(false)).is_boolean(), "'constant'", "true or false");
  require(type.contains("dtype") && type["dtype"].is_string(), "'dtype'", "a string");
  return {name,
          text_of(type["dtype"]),
          read_texts(type.value("shape", Json()), "'shape'"),
          read_texts(type.value("strides", Json::array()), "'strides'"),
          read_small_integer(type.value("align", Json(TensorSpec().align)), "'align'"),
          type.value("constant", false)};
}

std::variant<TensorSpec, Scalar> type_of(const Sweep::Parameter& parameter, const Bindings& bindings) {
  if (!parameter.shape) return read_argument(parameter.text, bindings);
  TensorSpec spec = {read_dtype(parameter.text, bindings), {}, {}, parameter.align, parameter.is_constant};
  for (const std::string& text : *parameter.shape) spec.shape.push_back(read_integer(text, bindings));
  for (const std::string& text : parameter.strides) spec.strides.push_back(read_integer(text, bindings));
  return spec;
}

template <class Work>
auto about_argument(const std::string& name, Work work) {
  return within([&] { return "argument '" + name + "'"; }, work);
}

Options read_options(const Json& fields) {
  std::vector<std::string_view> names = {"candidate"};
  for (const Switch& option : kSwitches) names.push_back(option.name);
  check_fields(fields, "'options'", names);
  Options options = {.candidate =
                         read_small_integer(fields.value("candidate", Json(0)), "the option 'candidate'")};
  for (const auto& [name, member] : kSwitches) {
    const Json value = fields.value(name, Json(options.*member));
    require(value.is_boolean(), formatted("the option '{}'", name), "true or false");
    options.*member = value.get<bool>();
  }
  return options;
}

std::vector<Overlap> read_overlaps(const Json& op) {
  std::vector<Overlap> overlaps;
  for (const std::string field : {"overlaps", "aliases"}) {
    const Json pairs = op.value(field, Json::array());
    const auto is_pair = [](const Json& p) {
      return p.is_array() && p.size() == 2 && p[0].is_string() && p[1].is_string();
    };
    require(pairs.is_array() && std::all_of(pairs.begin(), pairs.end(), is_pair), "'" + field + "'",
            "a list of pairs of names");
    for (const Json& pair : pairs) overlaps.push_back({pair[0], pair[1], field == "aliases"});
  }
  return overlaps;
}

Values read_variable(const std::string& name, const Json& given) {
  require(is_free_name(name), "the variable '" + name + "'", "a name that is not a dtype or a number");
  Values values;
  for (const Json& item : given.is_array() ? given : Json::array({given})) {
    require(item.is_primitive(), "a value of '" + name + "'", "an integer, a dtype or a range");
    within([&] { return "variable '" + name + "'"; }, [&] { values.add(text_of(item)); });
  }
  require(values.size() > 0, "'" + name + "'", "given a value");
  return values;
}

// Puts the range's name in place of the numbers that follow it.
void add_variable(Json& op, const Signature& signature, const SizeRange& range) {
  for (const SizeRange::Use& use : range.uses) {
    const auto parameter = std::ranges::find(signature.parameters, use.argument, &Signature::Parameter::name);
    if (parameter == signature.parameters.end()) continue;
    op["for"][range.name] = values_text(range);
    const std::string text = (use.scale != 1 ? formatted("{}*", use.scale) : "") + range.name +
                             (use.offset != 0 ? formatted("{:+}", use.offset) : "");
    Json& written = op["args"][use.argument];
    const auto* spec = std::get_if<TensorSpec>(&parameter->type);
    if (spec != nullptr && !written.is_object()) {
      written = {{"dtype", name_of(spec->dtype)}, {"shape", spec->shape}};
    }
    (spec != nullptr ? written[use.is_stride ? "strides" : "shape"][use.axis] : written) = text;
  }
}

}  // namespace

Sweep::Sweep(const Op& written) {
  const Json op = Json::parse(written.json, nullptr, false);
  check_fields(op, "an op",
               {"name", "program", "args", "for", "options", "overlaps", "aliases", "fill", "uses"});
  require(op.contains("program") && op["program"].is_string(), "'program'", "a string");
  require(op.value("name", Json("")).is_string(), "'name'", "a string");
  const Json fill = op.value("fill", Json("uniform"));
  require(fill == "equal" || fill == "uniform" || fill == "skewed", "'fill'", "equal, uniform or skewed");
  if (fill != "uniform") fill_ = fill == "equal" ? Fill::equal : Fill::skewed;
  common_ = {op["program"],
             {},
             read_overlaps(op),
             read_options(op.value("options", Json::object())),
             written.user_code};
  const Json uses = op.value("uses", Json::array());
  require(uses.is_array(), "'uses'", "a list");
  for (const Json& used : uses) {
    if (!used.is_object()) fail(ErrorCode::name, "no definition has the id {}", one_line(used));
    add_user_code(common_.user_code, read_definition(used));
  }

  const Json arguments = op.value("args", Json::object());
  require(arguments.is_object(), "'args'", "an object");
  for (const auto& argument : arguments.items()) {
    const std::string& name = argument.key();
    parameters_.push_back(about_argument(name, [&] { return read_parameter(name, argument.value()); }));
  }
  const Json variables = op.value("for", Json::object());
  require(variables.is_object(), "'for'", "an object");
  for (const auto& variable : variables.items()) {
    variables_.emplace_back(variable.key(), read_variable(variable.key(), variable.value()));
    check_variable_is_used(variable.key(), words_in_values(arguments));
  }
}

Int Sweep::size() const {
  Int count = 1;
  for (const auto& [name, values] : variables_) {
    count = std::min(count * values.size(), kMostCombinations + 1);
  }
  return count;
}

Bindings Sweep::bindings_of(Int combination) const {
  Bindings bindings;
  for (const auto& [name, values] : std::views::reverse(variables_)) {
    bindings[name] = values[combination % values.size()];
    combination /= values.size();
  }
  return bindings;
}

Signature Sweep::operator[](Int combination) const {
  const Bindings bindings = bindings_of(combination);
  Signature signature = common_;
  for (const Parameter& parameter : parameters_) {
    signature.parameters.push_back(
        {parameter.name, about_argument(parameter.name, [&] { return type_of(parameter, bindings); })});
  }
  return signature;
}

std::string Sweep::place_of(const Op& op, Int combination) const {
  std::vector<std::string> parts;
  for (const auto& [name, value] : bindings_of(combination)) {
    const auto* dtype = std::get_if<DType>(&value);
    parts.push_back(dtype != nullptr ? formatted("{}={}", name, name_of(*dtype))
                                     : formatted("{}={}", name, std::get<Int>(value)));
  }
  return parts.empty() ? op.place : formatted("{}, with {}", op.place, joined(parts, ", "));
}

std::shared_ptr<const Sweep> find_sweep(const Op& op) {
  try {
    return op.json.find(R"("for":)") != std::string::npos ? std::make_shared<Sweep>(op) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

void check_size(const Workload& workload) {
  Int count = 0;
  for (const Op& op : workload) {
    const auto sweep = find_sweep(op);
    count += sweep ? sweep->size() : 1;
    if (count > kMostCombinations) {
      fail(ErrorCode::limit,
           "{}: a workload may have ten million combinations at most. Give a range a step, as in 8..4096:8.",
           op.place);
    }
  }
}

void expand(const Workload& workload, const std::function<void(const Signature&)>& visit) {
  check_size(workload);
  for (const Op& op : workload) {
    const Sweep sweep = within([&] { return op.place; }, [&] { return Sweep(op); });
    for (Int i = 0; i < sweep.size(); ++i) {
      within([&] { return sweep.place_of(op, i); }, [&] { visit(sweep[i]); });
    }
  }
}

std::string op_of(const Signature& signature, const SizeRanges& ranges) {
  Json op = {{"program", signature.program}, {"args", Json::object()}};
  for (const auto& [name, type] : signature.parameters) {
    const auto* spec = std::get_if<TensorSpec>(&type);
    Json& written = op["args"][name];
    if (spec == nullptr) {
      written = write_scalar(std::get<Scalar>(type));
    } else if (spec->strides.empty() && spec->align == TensorSpec().align && !spec->is_constant) {
      written = to_string(spec->dtype, spec->shape);
    } else {
      written = {{"dtype", name_of(spec->dtype)}, {"shape", spec->shape}};
      if (!spec->strides.empty()) written["strides"] = spec->strides;
      if (spec->align != TensorSpec().align) written["align"] = spec->align;
      if (spec->is_constant) written["constant"] = true;
    }
  }
  for (const SizeRange& range : ranges) add_variable(op, signature, range);
  for (const Overlap& overlap : signature.overlaps) {
    op[overlap.same_address ? "aliases" : "overlaps"].push_back(Json::array({overlap.first, overlap.second}));
  }
  if (signature.options.candidate != 0) op["options"]["candidate"] = signature.options.candidate;
  for (const auto& [name, member] : kSwitches) {
    if (signature.options.*member != Options().*member) op["options"][name] = signature.options.*member;
  }
  for (const UserCode& code : signature.user_code) op["uses"].push_back(definition_of(code));
  return one_line(op);
}

}  // namespace kiln
