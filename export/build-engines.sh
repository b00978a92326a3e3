#!/bin/sh
# Usage: build-engines.sh BUNDLE FOLDER TARGET...
# Writes a checked ONNX file for each precision, and an engine for each RTX target and precision. It needs no GPU.
# PRECISIONS="fp16 int8" narrows the precisions. What fails the accuracy check is reported, and the rest is still built.
set -u
if [ $# -lt 3 ]; then
  sed -n '2,4s/^# //p' "$0" >&2
  exit 2
fi
bundle=$1
stem=$2/$(basename "$bundle" .bearing)
shift 2
status=0
for precision in ${PRECISIONS:-fp32 fp16 int8}; do
  bearing-edge export "$bundle" --precision "$precision" --out "$stem.$precision.onnx" || { status=1; continue; }
  for target in "$@"; do
    bearing-edge build "$bundle" --precision "$precision" --target "$target" --out "$stem.$target.$precision.engine" || status=1
  done
done
exit $status
