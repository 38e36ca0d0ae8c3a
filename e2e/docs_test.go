package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubetoken/kubetoken/internal/testkit"
)

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	testkit.Must(t, err)
	return string(data)
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(testkit.Root(), "docs", "*.md"))
	testkit.Must(t, err)
	top, err := filepath.Glob(filepath.Join(testkit.Root(), "*.md"))
	testkit.Must(t, err)
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^\w \n#-]`)
	for _, page := range append(pages, top...) {
		for _, match := range link.FindAllStringSubmatch(readFile(t, page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			if err != nil || match[2] != "" &&
				!strings.Contains(strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(readFile(t, target)),
					""), " ", "-"), "#-"+match[2]+"\n") {
				t.Errorf("%s: %s leads nowhere", filepath.Base(page), match[0])
			}
		}
	}
}

// People search that page for the text of their error, so its headings must be what kubetoken prints.
func TestDocsQuoteErrorsThatKubetokenHas(t *testing.T) {
	var code strings.Builder
	testkit.Must(
		t,
		filepath.WalkDir(filepath.Join(testkit.Root(), "internal"), func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				code.WriteString(readFile(t, path))
			}
			return err
		}),
	)
	_, own, _ := strings.Cut(readFile(t, testkit.Root(), "docs", "troubleshooting.md"), "## Errors from kubetoken")
	headings := regexp.MustCompile("### `(.*)`").FindAllStringSubmatch(own, -1)
	if len(headings) == 0 {
		t.Fatal("the page has no error of kubetoken's own")
	}
	for _, heading := range headings {
		if !strings.Contains(code.String(), heading[1]) {
			t.Errorf("no message has the text %q", heading[1])
		}
	}
}

// codeBlocks returns a page's blocks of one language, of which there must be count.
func codeBlocks(t *testing.T, page, language string, count int) (blocks []string) {
	t.Helper()
	pattern := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, match := range pattern.FindAllStringSubmatch(readFile(t, testkit.Root(), page), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != count {
		t.Fatalf("%s has %d %s blocks, and its test runs %d", page, len(blocks), language, count)
	}
	return blocks
}
