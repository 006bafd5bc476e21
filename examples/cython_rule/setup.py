"""Build with: python setup.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import Extension, setup

import tdlab as td

extension = Extension("clipped_td", ["clipped_td.pyx"], include_dirs=[td.get_include()])
setup(ext_modules=cythonize([extension], include_path=[td.get_include()]))
