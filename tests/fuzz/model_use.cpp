#include "tests/fuzz/model_use.hpp"

#include <numeric>

#include "core/base/utf8.hpp"
#include "core/models/language_model.hpp"
#include "core/text/tokenizer.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {

void use_model(const ModelFiles& files) {
  const LanguageModel model = build_language_model(files);
  kit::validate(model.graph);
  for (uint32_t constant = 0; constant < model.graph.constants.size(); ++constant) {
    const size_t rows = model.graph.constants[constant].rows();
    check(rows > 0, "a constant has rows");
    for (const size_t row : {size_t{0}, rows - 1}) {
      const kit::RowRange range{constant, row, 1};
      model.weights->release(range, model.weights->acquire(range, true));
    }
  }
}

void use_tokenizer(const ModelFiles& files) {
  const Tokenizer tokenizer = Tokenizer::load(files);
  std::vector<Token> all(std::min<size_t>(tokenizer.size(), 512));
  std::iota(all.begin(), all.end(), static_cast<Token>(tokenizer.size() - all.size()));
  const std::string decoded = tokenizer.decode(all);
  check(utf8::valid_prefix(decoded) == decoded.size(), "decoded text is UTF-8");

  std::string text = " The  café's 1234 e\u0301\r\n\t中文 😀\u2581!? ";
  for (size_t index = 0; index < all.size(); index += 1 + all.size() / 16) {
    const std::string_view bytes = tokenizer.bytes(all[all.size() - 1 - index]).substr(0, 64);
    text += bytes.substr(0, utf8::valid_prefix(bytes));
  }
  const auto check_tokens = [&](const std::vector<Token>& tokens) {
    for (const Token token : tokens) check(token >= 0 && static_cast<size_t>(token) < tokenizer.size(), "ids exist");
  };
  check_tokens({tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()});
  check_tokens(tokenizer.encode(text));
  const TextSpan literal[] = {{text.size() / 2, text.size()}};
  check_tokens(tokenizer.encode(text, {.add_special = false, .literal_spans = literal}));
  const TokenPair pair = tokenizer.encode_pair("", "a b");
  check_tokens(pair.tokens);
  check(pair.second_begin <= pair.tokens.size(), "the second text begins within the pair");
}

}  // namespace engine::fuzz
