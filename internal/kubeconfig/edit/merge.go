package edit

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Put adds the clusters, contexts and users of from, which must not be used again. It reports whether that changed
// anything. The current context is not copied.
//
// An entry that exists is updated in place. For each field that only the existing entry has, keep is asked whether the
// field stays. It gets a path such as "cluster.proxy-url" or "user.exec.env".
func (d *Document) Put(from *Document, keep func(path string) bool) (changed bool) {
	for _, key := range []string{"apiVersion", "kind"} {
		if value := get(from.root, key); value != nil && isNull(get(d.root, key)) {
			set(d.root, key, value)
		}
	}
	for _, section := range []string{"clusters", "contexts", "users"} {
		for _, entry := range from.entries(section) {
			d.edited[nameOf(entry)] = true
			entries := d.entries(section)
			i := indexOf(entries, nameOf(entry))
			if i < 0 {
				d.setEntries(section, append(entries, entry))
				changed = true
				continue
			}
			before := expand(entries[i], false)
			assign(entries[i], entry, "", keep)
			changed = changed || !equal(before, entries[i])
		}
	}
	return changed
}

// SetCurrentContext takes "" for none.
func (d *Document) SetCurrentContext(name string) { set(d.root, "current-context", newText(name)) }

// Remove deletes a context, and its cluster and user unless another context uses them. If it was the current context,
// none is current afterwards.
func (d *Document) Remove(context string) {
	removed := d.take("contexts", context)
	for section, key := range map[string]string{"clusters": "cluster", "users": "user"} {
		name := textOf(get(removed, "context", key))
		usesIt := func(other *yaml.Node) bool { return textOf(get(other, "context", key)) == name }
		if name != "" && !slices.ContainsFunc(d.entries("contexts"), usesIt) {
			d.take(section, name)
		}
	}
	if textOf(get(d.root, "current-context")) == context {
		d.SetCurrentContext("")
	}
}

// take removes an entry and returns it, or nil.
func (d *Document) take(section, name string) *yaml.Node {
	entries := d.entries(section)
	i := indexOf(entries, name)
	if i < 0 {
		return nil
	}
	taken := entries[i]
	d.edited[name] = true
	d.setEntries(section, slices.Delete(entries, i, i+1))
	return taken
}

func (d *Document) setEntries(section string, entries []*yaml.Node) {
	if len(d.entries(section)) == 0 {
		set(d.root, section, newList())
	}
	list := get(d.root, section)
	list.Content, list.Style = entries, 0
}

func indexOf(entries []*yaml.Node, name string) int {
	return slices.IndexFunc(entries, func(entry *yaml.Node) bool { return nameOf(entry) == name })
}

// assign gives node the value of wanted. It changes node in place, so that comments stay with what they describe.
// The comments of a removed field or item move to the top of its mapping or list.
func assign(node, wanted *yaml.Node, path string, keep func(path string) bool) {
	var removed []*yaml.Node
	switch {
	case equal(node, wanted):
		return
	case node.Kind != wanted.Kind || len(node.Content) == 0 || len(wanted.Content) == 0:
		removed = node.Content
		node.Kind, node.Tag, node.Style = wanted.Kind, wanted.Tag, wanted.Style
		node.Value, node.Content = wanted.Value, wanted.Content
	case node.Kind == yaml.MappingNode:
		removed = assignFields(node, wanted, path, keep)
	default:
		removed = assignItems(node, wanted, path, keep)
	}
	if len(node.Content) > 0 {
		node.Content[0].HeadComment = joinComments(commentsUnder(removed...), node.Content[0].HeadComment)
	}
}

func assignFields(node, wanted *yaml.Node, path string, keep func(string) bool) (removed []*yaml.Node) {
	if path != "" {
		path += "."
	}
	old := node.Content
	node.Content = nil
	for pair := range slices.Chunk(old, 2) {
		if value := get(wanted, pair[0].Value); value != nil {
			assign(pair[1], value, path+pair[0].Value, keep)
		} else if !keep(path + pair[0].Value) {
			removed = append(removed, pair...)
			continue
		}
		node.Content = append(node.Content, pair...)
	}
	for pair := range slices.Chunk(wanted.Content, 2) {
		if get(node, pair[0].Value) == nil {
			node.Content = append(node.Content, pair...)
		}
	}
	return removed
}

// assignItems matches arguments by value and variables by name.
func assignItems(node, wanted *yaml.Node, path string, keep func(string) bool) (removed []*yaml.Node) {
	old := node.Content
	node.Content = nil
	for _, item := range wanted.Content {
		i := slices.IndexFunc(old, func(other *yaml.Node) bool {
			return equal(other, item) || nameOf(item) != "" && nameOf(other) == nameOf(item)
		})
		if i >= 0 {
			assign(old[i], item, path, keep)
			item = old[i]
			old = slices.Delete(old, i, i+1)
		}
		node.Content = append(node.Content, item)
	}
	return old
}
