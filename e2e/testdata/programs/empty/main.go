// Command empty is the floor for any Go program's start-up.
package main

func main() {}
