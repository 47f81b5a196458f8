package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/protocol/apiclient"
)

func deployCommand() *cobra.Command {
	var name string
	var parameterFlags, bucketFlags []string
	var planOnly bool
	cmd := &cobra.Command{
		Use:   "deploy FILE --stack NAME [-p KEY=VALUE]... [--bucket NAME[/PREFIX]=DIR]... [--plan]",
		Short: "Create or update a stack from a CloudFormation template",
		Long: `Checks the template, creates or updates the stack, and shows its progress, outputs
and notices. A failure is rolled back. FILE is a path, or an https:// or s3:// URL.

On an update, a parameter that is not given keeps its value, and at a terminal it
asks first if a job would be cancelled or data deleted. File systems and accounting
that it deletes or replaces are kept for 7 days; see "muster storage".

--bucket first stores a folder's files, for nested templates and boot scripts; it
skips .git and what is unchanged, and deletes no object. The region is that of AWS_REGION.`,
		Example: "  muster deploy examples/cloudformation/cluster.yaml --stack demo -p MaxNodes=8 --plan",
		Args:    needsArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, d := cmd.Context(), deployment{stack: name, file: args[0]}
			if name == "" {
				return errors.New("name the stack with --stack NAME")
			}
			if d.parameters, err = parseParameters(parameterFlags); err != nil {
				return err
			}
			if d.folders, err = parseBuckets(bucketFlags); err != nil {
				return err
			}
			if d.server, err = connect(ctx); err != nil {
				return err
			}
			if err := d.check(ctx); err != nil {
				return err
			}
			if planOnly || d.updates {
				plan, err := converse(ctx, d.server, client.PlanDeploy, d.request(), d.answer)
				switch {
				case err != nil:
					return err
				case planOnly:
					return printPlan(cmd, plan)
				case !confirm(cmd, plan, "Update"):
					return errors.New("nothing was changed")
				}
			}
			result, err := d.run(ctx, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			return result.print(cmd)
		},
	}
	cmd.Flags().StringVar(&name, "stack", "", "the stack's `NAME`")
	cmd.Flags().StringArrayVarP(&parameterFlags, "parameter", "p", nil, "give a parameter a value, as `KEY=VALUE`")
	cmd.Flags().StringArrayVar(&bucketFlags, "bucket", nil, "first store a folder's files in a bucket, as `NAME[/PREFIX]=DIR`")
	cmd.Flags().BoolVar(&planOnly, "plan", false, "change nothing, and show what would become of resources, nodes and jobs")
	return withJSON(withYes(cmd))
}

// deployment is one run of `muster deploy`.
type deployment struct {
	server      connection
	stack, file string
	// body is the template, or nil if the server is to read it from its URL.
	body       []byte
	parameters map[string]template.Value
	folders    buckets
	// updates is true if the stack exists.
	updates bool
}

func isURL(location string) bool { return strings.Contains(location, "://") }

// existing returns the zero value if there is no such stack.
func (d *deployment) existing(ctx context.Context) (s client.StackDetail, err error) {
	s, err = client.GetStack.Call(ctx, d.server, client.StackRequest{Stack: d.stack})
	if apiclient.IsType(err, "ResourceNotFoundException") {
		err = nil
	}
	return s, err
}

// survey finds out whether the stack is to be created or updated.
func (d *deployment) survey(ctx context.Context) error {
	existing, err := d.existing(ctx)
	if err != nil {
		return err
	}
	if existing.Status.Busy() {
		return fmt.Errorf("the stack %s is %s; wait for that with `muster stacks %[1]s --follow`", d.stack, existing.Status)
	}
	d.updates = existing.ID != "" && existing.Status != stack.RollbackComplete
	return nil
}

// check reads the template, and finds what `muster check` would before anything is changed.
func (d *deployment) check(ctx context.Context) error {
	err := d.survey(ctx)
	if err != nil {
		return err
	}
	file := d.file
	if inFolder, ok := d.folders.file(file); ok {
		file = inFolder
	} else if isURL(file) {
		return nil
	}
	if d.body, err = readTemplateFile(file); err != nil {
		return err
	}
	findings := checkTemplate(ctx, file, d.body, template.Input{
		Region: d.server.Region, StackName: d.stack, Parameters: d.parameters,
		IgnoreDefaults: d.updates,
	}, d.folders)
	if err := ctx.Err(); err != nil || len(findings.Problems) == 0 {
		return err
	}
	return errors.New(printableLines(template.Problems(findings.Problems).Error()))
}

func (d *deployment) request() client.DeployRequest {
	request := client.DeployRequest{Stack: d.stack, File: d.file, Parameters: map[string]string{}}
	for name, value := range d.parameters {
		request.Parameters[name], _ = value.Text()
	}
	return request
}

func (d *deployment) answer(wanted client.TemplateWanted, server io.Writer) error {
	var given client.TemplateGiven
	var err error
	if given.Body, given.Found, err = d.template(wanted.Location); err != nil {
		given = client.TemplateGiven{Error: err.Error()}
	}
	return json.NewEncoder(server).Encode(given)
}

func (d *deployment) template(location string) (body []byte, found bool, err error) {
	if location == "" {
		return d.body, d.body != nil, nil
	}
	if isURL(d.file) && !isURL(location) {
		return nil, false, errors.New("a template at a URL cannot name a file on this machine; write the path from its own folder")
	}
	file, err := nestedFile(d.file, location, d.folders)
	if errors.Is(err, template.ErrUnavailable) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	body, err = readNestedFile(file)
	return body, err == nil, err
}

// run fails only if it cannot start the operation or see it to its end.
func (d *deployment) run(ctx context.Context, log io.Writer) (outcome, error) {
	began := time.Now()
	for _, folder := range d.folders {
		if err := folder.fill(ctx, d.server, log); err != nil {
			return outcome{}, err
		}
	}
	started, err := converse(ctx, d.server, client.Deploy, d.request(), d.answer)
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted; `muster stacks %s` shows whether the work had begun", d.stack)
	}
	if err != nil {
		return outcome{}, err
	}
	var r report
	r.kept(started.Kept)
	_, _ = io.WriteString(log, r.String()) // the work goes on, seen or not
	return await(ctx, d.server, d.stack, started, began, log)
}
