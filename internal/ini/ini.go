// Package ini reads the dialect of Python's configparser, which the AWS CLI, gcloud and az all use.
// The dialect has no quoting and no comment after a value. An indented line continues the value above it.
package ini

import (
	"fmt"
	"strings"
	"unicode"
)

// Settings maps keys to values. The lines of a continued value are joined by newlines.
type Settings map[string]string

// Has reports whether key is set, even to an empty value.
func (s Settings) Has(key string) bool {
	_, ok := s[key]
	return ok
}

// Section is one [section]. Its keys are in lower case.
type Section struct {
	Name string
	Settings
}

// File holds the sections in the order of the text.
type File []Section

// Section returns the settings of the named section, or nil if there is no such section.
func (f File) Section(name string) Settings {
	for _, section := range f {
		if section.Name == name {
			return section.Settings
		}
	}
	return nil
}

const (
	// defaultSection, in capitals, supplies default values to every other section of its file.
	defaultSection = "DEFAULT"
	// maxInherited limits the memory that copying those values takes.
	maxInherited = 1_000_000
)

// Parse reads text. Its errors name a line and never quote it, because the line may hold a secret.
func Parse(text string) (File, error) {
	p := parser{byName: map[string]Settings{}}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if problem := p.readLine(line); problem != "" {
			return nil, fmt.Errorf("line %d %s", number, problem)
		}
	}
	p.endValue()
	defaults := p.byName[defaultSection]
	if len(defaults)*len(p.file) > maxInherited {
		return nil, fmt.Errorf("the sections inherit more than %d settings from [%s]", maxInherited, defaultSection)
	}
	for _, section := range p.file {
		for key, value := range defaults {
			if !section.Has(key) {
				section.Settings[key] = value
			}
		}
	}
	return p.file, nil
}

type parser struct {
	file    File
	byName  map[string]Settings
	current Settings

	// The setting being read, and how far its first line is indented.
	key    string
	lines  []string
	indent int
}

func (p *parser) readLine(line string) (problem string) {
	content := strings.TrimSpace(line)
	if content == "" || content[0] == '#' || content[0] == ';' {
		return ""
	}
	indent := len(line) - len(strings.TrimLeftFunc(line, unicode.IsSpace))
	if p.key != "" && indent > p.indent {
		p.lines = append(p.lines, content)
		return ""
	}
	p.endValue()
	p.indent = indent
	if end := strings.LastIndexByte(content, ']'); content[0] == '[' && end > 1 {
		return p.startSection(content[1:end])
	}
	split := strings.IndexAny(content, "=:")
	if split < 1 {
		return "is neither a [section] nor a key = value"
	}
	p.key = strings.ToLower(strings.TrimSpace(content[:split]))
	p.lines = append(p.lines[:0], strings.TrimSpace(content[split+1:]))
	switch {
	case p.current == nil:
		return "comes before any [section]"
	case p.current.Has(p.key):
		return "repeats a key of its section"
	}
	return ""
}

func (p *parser) startSection(name string) (problem string) {
	if p.current = p.byName[name]; p.current != nil {
		if name != defaultSection {
			return "repeats an earlier [section]"
		}
		return ""
	}
	p.current = Settings{}
	p.byName[name] = p.current
	if name != defaultSection {
		p.file = append(p.file, Section{name, p.current})
	}
	return ""
}

func (p *parser) endValue() {
	if p.key != "" {
		p.current[p.key], p.key = strings.Join(p.lines, "\n"), ""
	}
}

// Pairs reads key = value lines that have no section, such as settings nested in a value.
// It keeps the keys' case and skips all other lines.
func Pairs(text string) Settings {
	pairs := Settings{}
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, "="); ok {
			pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return pairs
}
