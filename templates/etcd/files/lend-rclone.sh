# The Python image has no rclone, and rclone is one static file.
set -eu
cp -f "$(command -v rclone)" /scratch/rclone
