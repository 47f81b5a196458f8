package s3_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

const bucket = "scripts"

type fixture struct {
	*s3.Store
	t       *testing.T
	options s3.Options
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a store that has the bucket.
func open(t *testing.T) fixture {
	options := s3.Options{DB: apitest.DB(t), Dir: filepath.Join(t.TempDir(), "objects")}
	f := fixture{apitest.Call(s3.Open(options)).OK(t), t, options}
	must(t, f.CreateBucket(t.Context(), bucket, "us-east-1"))
	return f
}

func (f fixture) put(key, text string) *s3.Object {
	f.t.Helper()
	return apitest.Call(f.Put(f.t.Context(), bucket, key, s3.Bytes([]byte(text)), s3.PutOptions{})).OK(f.t)
}

// read returns an object's content, or the type of what was not found.
func (f fixture) read(key, version string) string {
	_, content, err := f.Get(f.t.Context(), s3.Ref{Bucket: bucket, Key: key, VersionID: version})
	if refused, ok := errors.AsType[*fault.Error](err); ok {
		return refused.Resource.Type
	} else if err != nil {
		return err.Error()
	}
	defer content.Close()
	text, _ := io.ReadAll(content)
	return string(text)
}

func (f fixture) delete(key, version string) s3.Deleted {
	f.t.Helper()
	return apitest.Call(f.Delete(f.t.Context(), bucket, s3.Deletion{Key: key, VersionID: version})).OK(f.t)[0]
}

func (f fixture) files() int { return len(apitest.Call(s3.ContentFiles(f.options.Dir)).OK(f.t)) }

func TestVersions(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.put("k", "lost")
	f.put("k", "unversioned")
	must(t, f.SetVersioning(ctx, bucket, s3.Enabled))
	one, two := f.put("k", "one"), f.put("k", "two")
	apitest.Equal(t, "versions", []string{f.read("k", ""), f.read("k", one.VersionID), f.read("k", "null"), f.read("k", "other")},
		[]string{"two", "one", "unversioned", s3.TypeVersion})

	marker := f.delete("k", "").MarkerID
	apitest.Equal(t, "deleted", []string{f.read("k", ""), f.read("k", two.VersionID)}, []string{s3.TypeDeleteMarker, "two"})
	apitest.Equal(t, "listed", len(apitest.Call(f.List(ctx, bucket, s3.Query{Limit: 9})).OK(t).Items), 0)
	f.delete("k", marker)
	f.delete("k", two.VersionID)
	apitest.Equal(t, "uncovered", f.read("k", ""), "one")

	must(t, f.SetVersioning(ctx, bucket, s3.Suspended))
	f.put("k", "suspended")
	apitest.Equal(t, "suspended", []string{f.read("k", "null"), f.read("k", one.VersionID)}, []string{"suspended", "one"})
	apitest.Equal(t, "marker", f.delete("k", "").MarkerID, s3.NullVersion)
	apitest.Equal(t, "files", f.files(), 1)
	apitest.Equal(t, "a bucket with history stays", fault.Is(f.DeleteBucket(ctx, bucket), fault.KindConflict), true)
}

func TestVersionsCanBeDeletedAsTheyAreListed(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.put("a", "")
	must(t, f.SetVersioning(ctx, bucket, s3.Enabled))
	for _, key := range []string{"a", "a", "b", "b", "b"} {
		f.put(key, "")
	}
	var latest []bool
	for _, deleting := range []bool{false, true} {
		for q, more := (s3.Query{Limit: 2}), true; more; more = q.After != (s3.Marker{}) {
			page := apitest.Call(f.ListVersions(ctx, bucket, q)).OK(t)
			for _, o := range page.Items {
				if deleting {
					f.delete(o.Key, o.VersionID)
				} else {
					latest = append(latest, o.Latest)
				}
			}
			q.After = page.Next
		}
	}
	apitest.Equal(t, "latest", latest, []bool{true, false, false, true, false, false})
	must(t, f.DeleteBucket(ctx, bucket))
	apitest.Equal(t, "files", f.files(), 0)
}

func TestListingMatchesASortedList(t *testing.T) {
	f := open(t)
	word := func(most int) *rapid.Generator[string] {
		return rapid.StringOfN(rapid.RuneFrom([]rune("\x00 !a/é")), 0, most, -1)
	}
	var keys []string
	for seed := range 400 {
		if key := word(5).Example(seed); key != "" && !slices.Contains(keys, key) {
			keys = append(keys, f.put(key, "").Key)
		}
	}
	slices.Sort(keys)
	rapid.Check(t, func(rt *rapid.T) {
		q := s3.Query{Prefix: word(2).Draw(rt, "prefix"), Delimiter: word(2).Draw(rt, "delimiter"), Limit: rapid.IntRange(1, 120).Draw(rt, "limit")}
		q.After.Key = word(3).Draw(rt, "after")
		var want, got []string
		for _, key := range keys {
			rest, within := strings.CutPrefix(key, q.Prefix)
			if at := strings.Index(rest, q.Delimiter); q.Delimiter != "" && at >= 0 {
				key = q.Prefix + rest[:at] + q.Delimiter
			}
			if within && key > q.After.Key && !slices.Contains(want, key) {
				want = append(want, key)
			}
		}
		for more := true; more; more = q.After.Key != "" {
			page := apitest.Call(f.List(t.Context(), bucket, q)).OK(t)
			entries := page.Folders
			for _, o := range page.Items {
				entries = append(entries, o.Key)
			}
			if slices.Sort(entries); len(entries) != min(q.Limit, len(want)-len(got)) {
				rt.Fatalf("after %q of %q, a page has %q", got, want, entries)
			}
			got, q.After = append(got, entries...), page.Next
		}
		if !slices.Equal(got, want) {
			rt.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestKeysAreNotPaths(t *testing.T) {
	f := open(t)
	keys := []string{"../up", "/root", "a", "a/", "a//b", "a/./b", "a/b", ".", "'; --", strings.Repeat("é", 512)}
	for _, key := range keys {
		f.put(key, key)
	}
	for _, key := range keys {
		apitest.Equal(t, "content", f.read(key, ""), key)
	}
	apitest.Equal(t, "files", f.files(), len(keys))
}

func TestRefusedPutChangesNothing(t *testing.T) {
	f := open(t)
	f.put("k", "old")
	type put struct {
		key string
		s3.Content
		s3.PutOptions
	}
	for want, spoil := range map[string]func(*put){
		"Content-MD5":      func(p *put) { p.MD5 = "1B2M2Y8AsgTpgAmY7PhCfg==" },
		"CRC32":            func(p *put) { p.Algorithm, p.Checksum = s3.CRC32, func() string { return "" } },
		"XXHASH3":          func(p *put) { p.Algorithm = "XXHASH3" },
		"has 3 bytes":      func(p *put) { p.Size = 4 },
		"more than the 2":  func(p *put) { p.Size = 2 },
		"multipart":        func(p *put) { p.Size = s3.MaxPutBytes + 1 },
		"cut off":          func(p *put) { p.Body = io.MultiReader(p.Body, iotest.ErrReader(errors.New("cut off"))) },
		"limit is 1024":    func(p *put) { p.key = strings.Repeat("k", 1025) },
		"not UTF-8":        func(p *put) { p.key = "\xff" },
		"limit is 2048":    func(p *put) { p.Metadata.User = map[string]string{"a": strings.Repeat("x", 2048)} },
		"1 to 128":         func(p *put) { p.Tags = map[string]string{"": "x"} },
		"not to overwrite": func(p *put) { p.If.Absent = true },
		"read it again":    func(p *put) { p.If.ETag = "other" },
	} {
		p := put{key: "k", Content: s3.Bytes([]byte("new"))}
		spoil(&p)
		if _, err := f.Put(t.Context(), bucket, p.key, p.Content, p.PutOptions); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		apitest.Equal(t, want, []any{f.read("k", ""), f.files()}, []any{"old", 1})
	}
}

func TestConcurrentWrites(t *testing.T) {
	f := open(t)
	f.put("k", "0000")
	var all sync.WaitGroup
	locked := make(chan int, 8)
	for i := range cap(locked) {
		all.Go(func() {
			if _, err := f.Put(t.Context(), bucket, "lock", s3.Bytes(nil), s3.PutOptions{If: s3.Condition{Absent: true}}); err == nil {
				locked <- i
			}
			for range 10 {
				_, err := f.Put(t.Context(), bucket, "k", s3.Bytes(bytes.Repeat(fmt.Append(nil, i), 4)), s3.PutOptions{})
				if got := f.read("k", ""); err != nil || got != strings.Repeat(got[:1], 4) {
					t.Errorf("wrote with error %v, then read %q", err, got)
				}
			}
		})
	}
	all.Wait()
	apitest.Equal(t, "winners and files", []int{len(locked), f.files()}, []int{1, 2})
}

func TestSweep(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.put("kept", "kept")
	upload := apitest.Call(f.CreateUpload(ctx, bucket, "large", s3.UploadOptions{})).OK(t)
	apitest.Call(f.PutPart(ctx, upload.UploadRef, 1, s3.Bytes(nil))).OK(t)
	must(t, os.WriteFile(filepath.Join(f.options.Dir, "0123456789ab-0123456789abcdef0123"), nil, 0o600)) // left by a crash

	f.Store = apitest.Call(s3.Open(f.options)).OK(t)
	body, sender := io.Pipe()
	go func() {
		_, _ = io.WriteString(sender, "new") // it returns once the file exists
		sender.CloseWithError(f.Sweep(ctx))
	}()
	apitest.Call(f.Put(ctx, bucket, "during", s3.Content{Body: body, Size: 3}, s3.PutOptions{})).OK(t)
	apitest.Equal(t, "after a sweep", []any{f.read("kept", ""), f.read("during", ""), f.files()}, []any{"kept", "new", 3})

	must(t, f.ExpireUploads(ctx, time.Now().Add(s3.UploadLifetime-time.Hour)))
	apitest.Equal(t, "files with a young upload", f.files(), 3)
	must(t, f.ExpireUploads(ctx, time.Now().Add(s3.UploadLifetime+time.Hour)))
	apitest.Equal(t, "files with an old one", f.files(), 2)
	_, _, err := f.Parts(ctx, upload.UploadRef, 0, 1)
	apitest.Equal(t, "it has gone", fault.Is(err, fault.KindNotFound), true)
}

func TestSweepLosesNothing(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.put("key", "content")
	foreign := filepath.Join(f.options.Dir, "thesis.tex")
	must(t, os.WriteFile(foreign, nil, 0o600))
	lost := f.options
	lost.DB = apitest.DB(t)
	forgetful := apitest.Call(s3.Open(lost)).OK(t)
	strays := func() int { return len(apitest.Call(s3.ContentFiles(f.StraysDir())).OK(t)) }

	must(t, forgetful.Sweep(ctx))
	apitest.Equal(t, "strays with the database lost", strays(), 1)
	f.Store = apitest.Call(s3.Open(f.options)).OK(t)
	must(t, f.EraseStrays(ctx))
	apitest.Equal(t, "the object with the database back", f.read("key", ""), "content")

	must(t, forgetful.EraseStrays(ctx))
	apitest.Equal(t, "strays and files after erasing", []int{strays(), f.files()}, []int{0, 0})
	apitest.Call(os.Stat(foreign)).OK(t)
}
