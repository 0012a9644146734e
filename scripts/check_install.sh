#!/usr/bin/env bash
# Installs build/ into a temporary prefix, moves that, and uses it as a C, C++ and Python user would.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cmake --install build --prefix "$work/installed" >/dev/null
mv "$work/installed" "$work/prefix"
cd "$work"
if readelf --dynamic prefix/lib/*.so prefix/python/paddle/*.so | grep -F "$root"; then
  echo "An installed library points into the checkout." >&2
  exit 1
fi

example=$root/configs/c_inference
/usr/bin/python3 "$example/make_data.py"
prefix/bin/paddle train --config="$example/net.pbtxt" --num_passes=2 --save_dir=run --minloglevel=1
prefix/bin/paddle launch --trainers=2 --pservers=1 -- train --config="$example/net.pbtxt" \
  --save_dir=served --minloglevel=1

echo "C, by CMake and by pkg-config"
cmake -S "$example" -B by_cmake -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build by_cmake >/dev/null
by_cmake/serve run/pass-00001 64
read -ra flags < <(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags --libs paddlewheel)
cc -Wall -Wextra -Werror "$example/serve.c" "${flags[@]}" -pthread -o by_pkg_config
./by_pkg_config run/pass-00001 64

echo "A C++ plug-in, for a Python config"
mkdir plugin
cat >plugin/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.25)
project(Swish LANGUAGES C CXX)
find_package(Paddlewheel REQUIRED COMPONENTS engine)
add_library(swish MODULE "$root/configs/plugin/swish.cpp")
target_link_libraries(swish PRIVATE Paddlewheel::paddle)
END
cmake -S plugin -B plugin/build -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build plugin/build >/dev/null
echo 'data_layer("x", 3); Layer(name="y", type="swish", inputs="x"); Inputs("x"); Outputs("y")' |
  cat <(echo 'from paddle.trainer_config_helpers import *') - >swish.py
prefix/bin/paddle inspect --plugin=plugin/build/libswish.so swish.py | grep swish
