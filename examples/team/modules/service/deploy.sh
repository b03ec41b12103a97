#!/bin/sh
# Stands in for an upload: it needs the token, and the very archive that was planned.
set -eu
test -n "$TOKEN"
echo "$SHA256  $ARCHIVE" | sha256sum --check
