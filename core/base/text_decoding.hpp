#pragma once

#include <string>
#include <string_view>

namespace engine {

/// A user's text as UTF-8 without a byte order mark, from UTF-8 or from UTF-16 with one. Line ends are kept. Anything
/// else is bad input, and the message names `source` and the place. The result is a part of `bytes`, or else, for
/// UTF-16, the whole of `storage`.
std::string_view decode_text(std::string_view bytes, std::string_view source, std::string& storage);

/// The same, for a caller that keeps the text.
std::string decode_text(std::string bytes, std::string_view source);

/// Whether the text would take more than so many bytes in UTF-8. It is far quicker than decoding.
bool decodes_to_more_than(std::string_view bytes, size_t most);

}  // namespace engine
