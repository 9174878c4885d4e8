# Makes an environment at $target, with `pip` as its command, and unpacks PyPI's source of $package there.
"${PYTHON:-python3}" -m venv --clear "$target"
pip=("$target/bin/python" -m pip --quiet --disable-pip-version-check)
"${pip[@]}" install scikit-build-core
"${pip[@]}" download --no-deps --no-binary :all: --no-build-isolation --dest "$target" "${package/-/==}"
tar --extract --file "$target/$package.tar.gz" --directory "$target"
