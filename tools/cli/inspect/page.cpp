#include "tools/cli/inspect/page.hpp"

#include "runtime/compile/templates.hpp"
#include "tools/cli/bundles.hpp"
#include "tools/cli/inspect/code.hpp"

namespace kiln {
std::span<const cuda::Header> embedded_page();
}

namespace kiln::cli {
namespace {

constexpr std::string_view kOpening = "<!doctype html><!-- kiln inspect -->";
constexpr std::string_view kPlaceOfReport = "{/* the report */}";

Json code_of(const cache::Entry& entry, KernelCache& cache) {
  Json code = {{"source", entry.source}, {"templates", Json::array()}};
  try {
    if (has_these_templates(entry)) {
      for (const cuda::Header& header : included_templates(entry.source)) {
        code["templates"].push_back(header.name);
      }
    }
    code["ptx"] = ptx_of(entry, cache);
  } catch (const Error& error) {
    code["ptx"] = formatted("// There is no PTX: {}", error.what());
  }
  return code;
}

// Without a '<', no text can end the element that holds it.
std::string as_script_text(const Json& json) {
  std::string text;
  for (const char c : one_line(json)) c == '<' ? text += "\\u003c" : text += c;
  return text;
}

}  // namespace

void check_page_is_replaceable(const std::string& path) {
  check_replaceable(path, kOpening, "a page of Kiln's");
}

void write_page(const Report& report, KernelCache& cache, const std::string& title, const std::string& path) {
  const std::vector<std::pair<std::string, KernelCache::Entry>> entries(report.entries().begin(),
                                                                        report.entries().end());
  std::vector<Json> codes(entries.size());
  in_parallel(std::ssize(entries), library_threads(),
              [&](Int i) { codes[i] = code_of(*entries[i].second, cache); });

  Json all = report.json();
  all.update({{"title", title}, {"code", Json::object()}, {"templates", Json::object()}});
  for (std::size_t i = 0; i < entries.size(); ++i) {
    for (const Json& name : codes[i]["templates"]) {
      all["templates"][name.get<std::string>()] =
          std::ranges::find(embedded_templates(), name.get<std::string>(), &cuda::Header::name)->text;
    }
    all["code"][entries[i].first] = std::move(codes[i]);
  }
  std::string page(embedded_page().front().text);
  cache::overwrite_file(path,
                        page.replace(page.find(kPlaceOfReport), kPlaceOfReport.size(), as_script_text(all)));
}

}  // namespace kiln::cli
