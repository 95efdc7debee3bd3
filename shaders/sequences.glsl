// Finds a sequence among `p.sequence_count` in `p.sequences`. Each is four words, starting with its first token.

// A sequence has `token_rows` rows a token, cut into blocks of `block_rows`. Its blocks are numbered from here on,
// which leaves room for a last one that is not full.
uint first_block(uint sequence, uint token_rows, uint block_rows) {
  return Quads(p.sequences).at[sequence].x * token_rows / block_rows + (block_rows > 1 ? sequence : 0);
}

uint sequence_of_block(uint block, uint token_rows, uint block_rows) {
  uint low = 0, high = p.sequence_count;
  while (high - low > 1) {
    const uint middle = (low + high) / 2;
    if (first_block(middle, token_rows, block_rows) <= block) low = middle;
    else high = middle;
  }
  return low;
}
