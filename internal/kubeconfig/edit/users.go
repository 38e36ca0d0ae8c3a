package edit

import (
	"go.yaml.in/yaml/v3"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// User is an entry under users, as client-go reads it.
type User struct {
	Name string
	Line int
	*clientcmdapi.AuthInfo
}

// Users returns the users in the file's order, as they were parsed.
func (d *Document) Users() []User {
	var users []User
	for _, entry := range d.entries("users") {
		if user := d.original.AuthInfos[nameOf(entry)]; user != nil {
			users = append(users, User{Name: nameOf(entry), Line: entry.Line, AuthInfo: user})
		}
	}
	return users
}

// SetExecs changes apiVersion, command, installHint and args in the exec section of each named user, who must have
// one. Variables can only be added, after the existing ones.
func (d *Document) SetExecs(byUser map[string]clientcmdapi.ExecConfig) {
	for _, entry := range d.entries("users") {
		if exec, ok := byUser[nameOf(entry)]; ok {
			d.edited[nameOf(entry)] = true
			setExec(get(entry, "user", "exec"), exec)
		}
	}
}

func setExec(node *yaml.Node, exec clientcmdapi.ExecConfig) {
	for _, field := range []struct{ key, value string }{
		{"apiVersion", exec.APIVersion}, {"command", exec.Command}, {"installHint", exec.InstallHint},
	} {
		if textOf(get(node, field.key)) != field.value {
			set(node, field.key, newText(field.value))
		}
	}
	args := newList()
	for _, arg := range exec.Args {
		args.Content = append(args.Content, newText(arg))
	}
	set(node, "args", args)
	existing := 0
	if env := get(node, "env"); env != nil {
		existing = len(env.Content)
	}
	if existing == 0 && len(exec.Env) > 0 {
		set(node, "env", newList())
	}
	for _, variable := range exec.Env[existing:] {
		entry, env := newMapping(), get(node, "env")
		set(entry, "name", newText(variable.Name))
		set(entry, "value", newText(variable.Value))
		env.Content = append(env.Content, entry)
	}
}
