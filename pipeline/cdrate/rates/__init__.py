"""A Dataset in, tables out. Nothing here simulates."""
