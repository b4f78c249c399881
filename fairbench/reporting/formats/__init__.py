"""How a report is laid out: for a terminal, in Markdown, LaTeX and HTML, and for other programs."""
