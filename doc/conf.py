import warnings

import sklearn_condimp

project = "sklearn_condimp"
author = "the sklearn_condimp developers"
copyright = f"2026, {author}"
release = sklearn_condimp.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "literal"
html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_title = project

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"\.py$",
    "abort_on_example_error": True,
    "capture_repr": (),  # a display's repr is only its address
    "download_all_examples": False,
    "write_computation_times": False,
    "within_subsection_order": "FileNameSortKey",
}

# The gallery prints its examples' warnings, which would name the builder's folders.
warnings.formatwarning = lambda message, category, *_: (
    f"{category.__name__}: {message}\n"
)
