package request

// MissingPlace returns the options that would determine where the request looks for its cluster, and whether that is
// determined already. Variables do not count, and neither does the current context of a kubeconfig that has several.
func (r Request) MissingPlace() (options []string, determined bool) {
	place := r.Place()
	if place.Account == "" || place.Area == "" && len(r.Definition.PlaceOptions) > 0 {
		for _, name := range r.Definition.PlaceOptions {
			if !r.Has(name) {
				options = append(options, name)
			}
		}
		return options, false
	}
	if contexts := r.Bind().Complete["context"]; contexts != nil && (r.Has("kubeconfig") || r.Has("path")) &&
		!r.Has("context") && !r.Has("context-server") && len(contexts()) > 1 {
		return []string{"context"}, false
	}
	return nil, true
}
