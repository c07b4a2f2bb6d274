"""N-gram counts as a trie of arrays: counting, sorting and adding them."""
