"""A W&B sweep as a sweep file. Whatever does not carry over exactly is said in a comment."""
