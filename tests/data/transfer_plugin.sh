#!/bin/sh
# A file transfer plugin for demo:// URLs. HTCondor writes transfer records only when a plugin has run.
if [ "$1" = -classad ]; then
  printf 'MultipleFileSupport = true\nPluginType = "FileTransfer"\nSupportedMethods = "demo"\n'
  exit
fi
while [ $# -gt 0 ]; do
  case $1 in -infile) requests=$2 ;; -outfile) results=$2 ;; esac
  shift
done
for url in $(grep -o 'demo://[^"]*' "$requests"); do
  echo data >"${url##*/}"
  echo "[ TransferSuccess = true; TransferUrl = \"$url\"; TransferProtocol = \"demo\"; TransferTotalBytes = 5 ]"
done >"$results"
