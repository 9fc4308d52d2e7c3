#include "base/xml.h"

#include <algorithm>
#include <pugixml.hpp>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

void visit_elements(pugi::xml_node parent, const std::string& prefix, const XmlTaker& take) {
  constexpr size_t kLongestPath = 256;  // this also limits the depth of the recursion
  for (pugi::xml_node node = parent.first_child(); !node.empty(); node = node.next_sibling()) {
    const std::string path = prefix + node.name();
    if (node.type() != pugi::node_element || path.size() > kLongestPath) continue;
    const std::string_view text = trim(node.child_value());
    take(path, text.empty() ? node.attribute("id").value() : text);
    visit_elements(node, path + "/", take);
  }
}

}  // namespace

Result<void> for_each_xml_element(std::string_view text, const XmlTaker& take) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(
      text.data(), text.size(), pugi::parse_default | pugi::parse_embed_pcdata, pugi::encoding_utf8);
  if (parsed.status != pugi::status_ok) {
    const std::string_view before = text.substr(0, static_cast<size_t>(parsed.offset));
    const bool at_the_end = !contains(trim(text.substr(before.size())), "\n");
    return fail(fmt::format("line {}: the XML is {}: {}", std::ranges::count(before, '\n') + 1,
                            at_the_end ? "cut short" : "damaged", lower(parsed.description())));
  }
  visit_elements(document.document_element(), "", take);
  return {};
}

}  // namespace gpunode
