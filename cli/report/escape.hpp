// Keeps text from a target or a file as text, in each format.
#pragma once

#include <string>
#include <string_view>

namespace kernfuzz {

/// For the content and the quoted attributes of XML and HTML.
std::string markup_text(std::string_view text);
/// For within one line of Markdown, but not at its start. A word that could be taken for markup, a
/// link or a mention becomes code.
std::string markdown_text(std::string_view text, bool in_table = false);
/// A fenced block that nothing in the text can close.
std::string markdown_block(std::string_view text);

}  // namespace kernfuzz
