// Package manual checks that the links in the Markdown files, and the pages that the source names, exist.
package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const index = "docs/README.md"

var (
	repository = os.DirFS("../..")
	// notSource has the folders that hold tools, builds and dependencies.
	notSource = []string{".git", ".cache", ".tools", ".terraform", "bin", "dist", "node_modules", "cdk.out"}

	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	pagePath    = regexp.MustCompile(`\bdocs/[\w/-]+\.md\b`)
)

func sourceFiles(t *testing.T) []string {
	t.Helper()
	var files []string
	err := fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(notSource, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular():
			files = append(files, file)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func pages(t *testing.T) []string {
	t.Helper()
	found := slices.DeleteFunc(sourceFiles(t), func(file string) bool { return path.Ext(file) != ".md" })
	if !slices.Contains(found, index) {
		t.Fatalf("%s is not among the pages %q", index, found)
	}
	return found
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := fs.ReadFile(repository, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// matchesInProse returns the first group of each match that lies outside the page's code blocks.
func matchesInProse(t *testing.T, page string, pattern *regexp.Regexp) []string {
	t.Helper()
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, page), ""), -1) {
		found = append(found, match[1])
	}
	return found
}

// link is a relative link, with its file given from the top of the repository.
type link struct{ file, anchor string }

func linksOf(t *testing.T, page string) []link {
	t.Helper()
	var links []link
	for _, target := range matchesInProse(t, page, linkTarget) {
		file, anchor, _ := strings.Cut(target, "#")
		switch {
		case strings.Contains(file, "://"):
			continue
		case file == "":
			file = page
		default:
			file = path.Join(path.Dir(page), file)
		}
		links = append(links, link{file, anchor})
	}
	return links
}

// anchorsOf names a page's headings as GitHub does: in lower case, without punctuation, and with hyphens for spaces.
func anchorsOf(t *testing.T, page string) []string {
	t.Helper()
	var anchors []string
	for _, title := range matchesInProse(t, page, heading) {
		words := punctuation.ReplaceAllString(strings.ToLower(title), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func exists(file string) bool {
	_, err := fs.Stat(repository, file)
	return err == nil
}

func TestEveryLinkResolves(t *testing.T) {
	for _, page := range pages(t) {
		for _, to := range linksOf(t, page) {
			if !exists(to.file) {
				t.Errorf("%s links to %s, which does not exist", page, to.file)
			} else if to.anchor != "" && !slices.Contains(anchorsOf(t, to.file), to.anchor) {
				t.Errorf("%s links to %s#%s, and that page has no such heading", page, to.file, to.anchor)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	listed := linksOf(t, index)
	for _, page := range pages(t) {
		if strings.HasPrefix(page, "docs/") && page != index && !slices.Contains(listed, link{file: page}) {
			t.Errorf("%s does not list %s", index, page)
		}
	}
}

func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	for _, file := range sourceFiles(t) {
		for _, page := range pagePath.FindAllString(read(t, file), -1) {
			if !exists(page) {
				t.Errorf("%s names %s, which does not exist", file, page)
			}
		}
	}
}
