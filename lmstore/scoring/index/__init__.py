"""The lookup on a memory-mapped trie that lies beside the store."""
