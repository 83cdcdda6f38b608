#include <expat.h>

#include <boost/locale/encoding_utf.hpp>
#include <climits>
#include <memory>

#include "core/error.hpp"
#include "data/annotations/annotations.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

constexpr std::string_view kXmlSpace = " \t\r\n";

struct XmlElement {
  std::vector<const XmlElement*> all(std::string_view wanted) const {
    std::vector<const XmlElement*> found;
    for (const XmlElement& child : children) {
      if (child.name == wanted) found.push_back(&child);
    }
    return found;
  }

  /// Empty if the element is absent.
  const XmlElement& one(std::string_view wanted) const {
    static const XmlElement absent;
    const std::vector<const XmlElement*> found = all(wanted);
    if (found.size() > 1) fail("<", name, "> has more than one <", wanted, ">");
    return found.empty() ? absent : *found[0];
  }

  std::string_view value(std::string_view of) const { return trim(one(of).text, kXmlSpace); }

  std::string name;
  int line = 0;
  std::string text;
  std::vector<XmlElement> children;
};

// Builds the upper levels of a document, down to annotation/object/bndbox/xmin.
class XmlTree {
 public:
  static XmlElement read(const std::string& path) {
    const std::string text(trim(read_text_file(path), kXmlSpace));
    // The declared encoding is no guide: the text may have been UTF-16, and labelling tools write
    // paths in the local code page without saying so.
    const bool is_utf8 = boost::locale::conv::utf_to_utf<char>(text) == text;
    XmlTree tree(is_utf8 ? "UTF-8" : "ISO-8859-1");
    XML_Parser parser = tree.parser_.get();
    const int size = static_cast<int>(min<std::size_t>(text.size(), INT_MAX));
    if (XML_Parse(parser, text.data(), size, XML_TRUE) != XML_STATUS_OK) {
      SourceLocation{path, tree.line()}.fail("malformed XML: ",
                                             XML_ErrorString(XML_GetErrorCode(parser)));
    }
    return std::move(tree.open_[0].children[0]);
  }

 private:
  static constexpr int kLevels = 4;

  explicit XmlTree(const char* encoding) : parser_(XML_ParserCreate(encoding), XML_ParserFree) {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), start, end);
    XML_SetCharacterDataHandler(parser_.get(), add_text);
  }

  int line() const { return static_cast<int>(XML_GetCurrentLineNumber(parser_.get())); }

  static void start(void* self, const char* name, const char** /*attributes*/) {
    auto& tree = *static_cast<XmlTree*>(self);
    if (++tree.depth_ <= kLevels) tree.open_.push_back({name, tree.line()});
  }

  static void end(void* self, const char* /*name*/) {
    auto& tree = *static_cast<XmlTree*>(self);
    if (tree.depth_-- > kLevels) return;
    tree.open_.end()[-2].children.push_back(std::move(tree.open_.back()));
    tree.open_.pop_back();
  }

  static void add_text(void* self, const char* text, int size) {
    auto& tree = *static_cast<XmlTree*>(self);
    if (tree.depth_ <= kLevels) tree.open_.back().text.append(text, size);
  }

  std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser_;
  std::vector<XmlElement> open_ = {
      XmlElement()};  // the document, and then the elements that have not ended
  int depth_ = 0;
};

Annotations::Mark voc_mark(const XmlElement& object) {
  if (object.value("name").empty()) fail("the object has no <name>");
  if (object.all("bndbox").empty()) fail("the object has no <bndbox>");
  const auto corner = [&](std::string_view name) {
    return parse_coordinate(object.one("bndbox").value(name), name);
  };
  const std::string difficult = lower_case(std::string(object.value("difficult")));
  return {std::string(object.value("name")),
          {corner("xmin"), corner("ymin"), corner("xmax"), corner("ymax")},
          difficult == "1" || difficult == "true",
          object.line};
}

}  // namespace

Annotations read_voc(const std::string& path) {
  const XmlElement root = XmlTree::read(path);
  Annotations annotations{path};
  SourceLocation{path}.with_context([&] {
    if (root.name != "annotation")
      fail("the root element is ", quote(root.name), ", but VOC's is \"annotation\"");
    const auto side = [&](std::string_view name) {
      const std::string_view text = root.one("size").value(name);
      return text.empty() ? 0 : parse_coordinate(text, name);
    };
    annotations.width = side("width");
    annotations.height = side("height");
  });
  for (const XmlElement* object : root.all("object")) {
    annotations.marks.push_back(
        SourceLocation{path, object->line}.with_context([&] { return voc_mark(*object); }));
  }
  return annotations;
}

}  // namespace caffe
