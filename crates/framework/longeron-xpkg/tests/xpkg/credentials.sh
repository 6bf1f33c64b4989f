#!/bin/sh
# A Docker credential helper that behaves as the name it is called by says.
read -r _registry
case $0 in
  *-good) echo '{"Username": "ci", "Secret": "hunter2"}' ;;
  *-empty) echo 'credentials not found in native keychain'; exit 1 ;;
  *) echo hunter2; echo hunter2 >&2; exit 1 ;;
esac
