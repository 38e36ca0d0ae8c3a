// Package host handles the local machine: paths as people type them, text as editors save it, environment variables,
// files that only the current user can read, and child processes.
//
// For a private file, ownership and permissions are checked on the opened file, not on its path. A symbolic link in the
// last element of the path is never followed. An unsafe file or folder is refused and not repaired, because it may
// belong to someone else.
package host
