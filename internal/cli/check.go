package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/catalog"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/s3url"
)

func checkCommand() *cobra.Command {
	var parameterFlags, bucketFlags []string
	cmd := &cobra.Command{
		Use:   "check FILE [-p KEY=VALUE]... [--bucket NAME[/PREFIX]=DIR]...",
		Short: "Find every problem in a CloudFormation template, with no server",
		Long: `Reports each problem in a template, and in those nested in it, with its file and
line. Notices say what Muster would accept but not act on.

A parameter with no value and no default is taken as not yet known. The region
is that of AWS_REGION. The exit status is 1 if there is a problem.`,
		Example: "  muster check cluster.yaml -p MaxNodes=8",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			parameters, err := parseParameters(parameterFlags)
			if err != nil {
				return err
			}
			folders, err := parseBuckets(bucketFlags)
			if err != nil {
				return err
			}
			data, err := readTemplateFile(args[0])
			if err != nil {
				return err
			}
			findings := checkTemplate(cmd.Context(), args[0], data, template.Input{Region: currentRegion(), Parameters: parameters}, folders)
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			err = show(cmd, findings, describeFindings(findings))
			if err == nil && len(findings.Problems) > 0 {
				return exitStatus(1)
			}
			return err
		},
	}
	cmd.Flags().StringArrayVarP(&parameterFlags, "parameter", "p", nil, "give a parameter a value, as `KEY=VALUE`")
	cmd.Flags().StringArrayVar(&bucketFlags, "bucket", nil, "read a bucket's nested templates from a folder, as `NAME[/PREFIX]=DIR`")
	return withJSON(cmd)
}

// checkTemplate checks a template, whose file has been read, and those nested in it.
func checkTemplate(ctx context.Context, file string, data []byte, in template.Input, folders buckets) template.Findings {
	in.AccountID = account.ID
	in.Types = catalog.Schemas()
	return template.Check(ctx, file, data, in, func(parent, url string) (string, []byte, error) {
		nested, err := nestedFile(parent, url, folders)
		if err != nil {
			return "", nil, err
		}
		data, err := readNestedFile(nested)
		return nested, data, err
	})
}

// readNestedFile refuses a pipe or a device, which a stranger's template could name, and which could block for ever.
func readNestedFile(file string) ([]byte, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; name the template itself", file)
	}
	return readTemplateFile(file)
}

// nestedFile returns the file that a TemplateURL in the file parent stands for.
func nestedFile(parent, url string, folders buckets) (string, error) {
	if !isURL(url) {
		if filepath.IsAbs(url) {
			return "", fmt.Errorf("%s is an absolute path; write it from this template's folder", url)
		}
		return filepath.Join(filepath.Dir(parent), url), nil
	}
	if file, ok := folders.file(url); ok {
		return file, nil
	}
	if object, ok := s3url.Parse(url); ok {
		for _, b := range folders {
			if name, within := strings.CutPrefix(object.Key, b.prefix); within && b.bucket == object.Bucket && object.VersionID == "" {
				return "", fmt.Errorf("%w, since the folder %s, which --bucket gives for %s, has no file %s", template.ErrUnavailable, b.dir, b, name)
			}
		}
		return "", fmt.Errorf("%w; to check %s, give its folder with --bucket %s[/PREFIX]=DIR", template.ErrUnavailable, object.Key, object.Bucket)
	}
	return "", fmt.Errorf("%w, since check fetches nothing; download it and check it by itself", template.ErrUnavailable)
}

// readTemplateFile reads just enough of a file that is too large for template.Parse to say so.
func readTemplateFile(file string) (data []byte, err error) {
	f, err := os.Open(file)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, template.MaxFileBytes+1))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the template %s cannot be read: %w", file, cause.Err)
	}
	return data, err
}

// describeFindings puts the problems last, where they are seen.
func describeFindings(findings template.Findings) string {
	var text strings.Builder
	list := func(label string, found []template.Problem) {
		for _, p := range found {
			place := template.Problem{File: p.File, Line: p.Line, Message: label}
			text.WriteString(printable(place.String()+": "+strings.TrimPrefix(p.Path+": "+p.Message, ": ")) + "\n")
		}
	}
	list("notice", findings.Notices)
	list("error", findings.Problems)
	fmt.Fprintf(&text, "%s and %s in %s\n", english.Plural(len(findings.Problems), "problem", ""),
		english.Plural(len(findings.Notices), "notice", ""), english.Plural(len(findings.Files), "template", ""))
	return text.String()
}
