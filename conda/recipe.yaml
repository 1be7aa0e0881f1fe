# From a clone: rattler-build build --recipe conda/recipe.yaml
# For conda-forge, replace the source by the URL and the SHA-256 of a published sdist.
package:
  name: sklearn_condimp
  version: 0.4.0

source:
  path: ..

build:
  number: 0
  script: python -m pip install . --no-deps --no-build-isolation

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
  host:
    - python
    - pip
    - setuptools >=77
    - cython >=3.1
    - scipy >=1.11
  run:
    - python
    - scikit-learn >=1.6
    - numpy >=1.26
    - scipy >=1.11
    - joblib >=1.4
    - threadpoolctl >=3.5

tests:
  - python:
      imports: [sklearn_condimp, sklearn_condimp.linear]
  - script: python doc/examples/quickstart.py
    files:
      source: [doc/examples/quickstart.py]

about:
  summary: Conditional permutation importance for scikit-learn's random forests
  license: BSD-3-Clause
  license_file: LICENSE
