#!/bin/sh
# find_mysql.sh: print the folder of a MySQL installation, making one from conda-forge if need be; or print nothing.
set -eu

if [ -n "${PGSTREAM_MYSQL:-}" ]; then
	echo "$PGSTREAM_MYSQL"
	exit 0
fi

# Under root the tests run as "nobody", who may not be able to enter the checkout or the home folder.
if [ "$(id -u)" -eq 0 ]; then
	folder=/var/cache/pgstream/mysql
else
	folder=${XDG_CACHE_HOME:-$HOME/.cache}/pgstream/mysql
fi

if [ ! -x "$folder/bin/mysqld" ]; then
	command -v micromamba >/dev/null || exit 0
	echo "Installing MySQL from conda-forge into $folder" >&2
	umask 022
	micromamba create -y -q -p "$folder" --override-channels -c conda-forge mysql-server mysql-client >&2
fi
echo "$folder"
