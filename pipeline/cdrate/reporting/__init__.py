"""Tables, figures and the HTML report, from a Dataset alone."""
