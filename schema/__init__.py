"""The views and macros that every store carries, as SQL templates."""
