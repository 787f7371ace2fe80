"""The sweep file: reading it, its space of parameters, and the names that follow from it."""
