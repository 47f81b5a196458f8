package stack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/catalog"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	region   = "us-east-1"
	patience = time.Minute
)

// thing is a resource of the fake type. Like a node group, it cannot be deleted while another uses it.
type thing struct {
	Name, Kind, Size string
	Uses             []string
	// Fail is the handler that fails for these properties. Key, in a custom resource, is its identifier.
	Fail, Key string
	Tags      map[string]string

	ID        string `json:"Id"`
	Version   int
	logicalID string
}

// cloud is the handler of the fake types, and outlives the engines that call it.
type cloud struct {
	resource.Handler
	mu      sync.Mutex
	things  map[string]*thing
	byToken map[string]string
	calls   []string
	// refused has the calls, such as "delete A", that fail whatever the properties.
	refused map[string]bool
	ssm     map[string]string
	// around is called before and after each call's effect.
	around func(ctx context.Context, call string) error
}

func (c *cloud) do(ctx context.Context, verb string, r resource.Request, effect func(wanted *thing) (*thing, error)) (resource.Result, error) {
	call, wanted := verb+" "+r.LogicalID, &thing{logicalID: r.LogicalID}
	c.mu.Lock()
	around := c.around
	c.mu.Unlock()
	if err := errors.Join(json.Unmarshal(r.Properties, wanted), around(ctx, call)); err != nil {
		return resource.Result{}, err
	}
	c.mu.Lock()
	made, err := c.things[c.byToken[r.Token]], error(nil)
	if c.refused[call] || wanted.Fail == verb && verb == "update" {
		err = fmt.Errorf("cannot %s a thing of the size %q", verb, wanted.Size)
	} else if made == nil {
		c.calls = append(c.calls, call)
		made, err = effect(wanted)
	}
	var result resource.Result
	if made != nil {
		c.byToken[r.Token] = made.ID
		if result = (resource.Result{Identifier: made.ID, Properties: asJSON(made)}); strings.HasPrefix(r.Type, "Custom::") {
			result.Attributes = map[string]json.RawMessage{"Size": asJSON(made.Size)}
		}
	}
	c.mu.Unlock()
	if wanted.Fail == verb && verb == "create" {
		err = fault.Invalid("Size", "%q is more than there is room for", wanted.Size)
	}
	return result, errors.Join(err, around(ctx, call+" done"))
}

func (c *cloud) put(t *thing) (*thing, error) {
	for _, used := range t.Uses {
		if c.things[used] == nil {
			return nil, fmt.Errorf("there is no %s", used)
		}
	}
	for _, other := range c.things {
		if t.Name != "" && other.Name == t.Name && other.ID != t.ID {
			return nil, fmt.Errorf("the name %s is taken", t.Name)
		}
	}
	c.things[t.ID] = t
	return t, nil
}

func (c *cloud) Create(ctx context.Context, r resource.Request) (resource.Result, error) {
	return c.do(ctx, "create", r, func(t *thing) (*thing, error) {
		t.ID, t.Version = cmp.Or(t.Key, "id-"+r.Token), 1
		return c.put(t)
	})
}

func (c *cloud) Update(ctx context.Context, r resource.Request) (resource.Result, error) {
	return c.do(ctx, "update", r, func(t *thing) (*thing, error) {
		t.ID, t.Version = cmp.Or(t.Key, r.Identifier), c.things[r.Identifier].Version+1
		return c.put(t)
	})
}

func (c *cloud) Delete(ctx context.Context, r resource.Request) error {
	_, err := c.do(ctx, "delete", r, func(*thing) (*thing, error) {
		for _, other := range c.things {
			if slices.Contains(other.Uses, r.Identifier) {
				return nil, fmt.Errorf("%s uses it", other.logicalID)
			}
		}
		delete(c.things, r.Identifier)
		return nil, nil
	})
	return err
}

func (c *cloud) Read(_ context.Context, r resource.Request) (resource.Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return resource.Result{Properties: asJSON(c.things[r.Identifier])}, nil
}

func (c *cloud) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

// summary describes every thing, as LOGICALID[:KIND][=SIZE][>USED].
func (c *cloud) summary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []string
	for _, t := range c.things {
		text := strings.TrimSuffix(t.logicalID+":"+t.Kind, ":")
		if t.Size != "" {
			text += "=" + t.Size
		}
		for _, used := range t.Uses {
			text += strings.TrimSuffix(">"+c.things[used].logicalID+":"+c.things[used].Kind, ":")
		}
		all = append(all, text)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

type cloudEnvironment struct {
	template.Offline
	*cloud
}

func (w cloudEnvironment) SSMParameter(_ context.Context, reference template.SSMReference) (template.Value, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if text, ok := w.ssm[reference.Name]; ok {
		return template.Text(text), nil
	}
	return template.Value{}, fault.NotFound(fault.Resource{}, "there is no parameter %s", reference.Name)
}

func (w cloudEnvironment) SecretString(ctx context.Context, reference template.SecretReference) (template.Value, error) {
	return w.SSMParameter(ctx, template.SSMReference{Name: reference.ID})
}

// harness is an engine on a real store. files are the nested templates, by relative path.
type harness struct {
	*Engine
	*cloud
	t     *testing.T
	files map[string]string
	stop  func()
	// crash ends the engine as a kill would: it stores nothing more.
	crash context.CancelFunc
}

func start(t *testing.T) *harness {
	t.Parallel()
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	c := &cloud{
		things: map[string]*thing{}, byToken: map[string]string{}, refused: map[string]bool{}, ssm: map[string]string{},
		around: func(context.Context, string) error { return nil },
	}
	nested, _ := catalog.Schemas().Schema(Type)
	text := schema.String()
	registry := resource.NewRegistry(db, []resource.Type{
		{Schema: *nested},
		{Handler: c, Schema: schema.Schema{Name: "Custom::*", OpenProperties: true, OpenAttributes: true}},
		{Handler: c, Schema: schema.Schema{Name: "AWS::IAM::Role", Properties: schema.Properties{"Name": text.Generated(schema.Naming{Longest: 64})}}},
		{Handler: c, Schema: schema.Schema{Name: "A::Fake::Thing", Identifier: []string{"Id"}, Properties: schema.Properties{
			"Id": text.ReadOnly(), "Version": schema.Integer().ReadOnly().Varies(), "Name": text.Generated(schema.Naming{Longest: 64}),
			"Kind": text.CreateOnly(), "Size": text, "Fail": text, "Uses": schema.Strings(), "Tags": schema.TagMap(), "Colour": text.NoEffect("nobody looks"),
		}}},
	}, nil)
	h := &harness{cloud: c, t: t, files: map[string]string{}, Engine: &Engine{Options: Options{
		DB: db, Registry: registry, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Fetch:       func(context.Context, string) ([]byte, error) { return nil, errors.New("there is no network") },
		Environment: func(string) template.Environment { return cloudEnvironment{cloud: c} },
	}}}
	h.run()
	t.Cleanup(func() {
		h.stop()
		h.check(db.Close())
	})
	return h
}

func (h *harness) run() {
	ctx, cancel := context.WithCancel(context.Background())
	engine, ended := New(h.Options), make(chan error)
	go func() { ended <- engine.Run(ctx) }()
	h.Engine, h.crash, h.stop = engine, cancel, func() { cancel(); h.check(<-ended) }
}

func (h *harness) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// expand lets a test write "Thing" and "Stack" for the types.
var expand = strings.NewReplacer("Type: Thing", "Type: A::Fake::Thing", "Type: Stack", "Type: "+Type).Replace

// ask returns a request with parameters as name, value pairs.
func (h *harness) ask(name, body string, parameters ...string) Request {
	r := Request{Region: region, Name: name, Parameters: map[string]string{}, Source: Source{File: "main.yaml", Body: []byte(expand(body))}}
	r.Source.Local = func(location string) ([]byte, bool, error) {
		text, found := h.files[location]
		return []byte(expand(text)), found, nil
	}
	for pair := range slices.Chunk(parameters, 2) {
		r.Parameters[pair[0]] = pair[1]
	}
	return r
}

func (h *harness) await(s *Stack, err error) *Stack {
	h.t.Helper()
	h.check(err)
	s, err = h.Await(h.t.Context(), region, s.ID, patience)
	h.check(err)
	return s
}

func (h *harness) create(r Request) *Stack {
	h.t.Helper()
	return h.await(h.Engine.Create(h.t.Context(), r))
}

func (h *harness) update(r Request) *Stack {
	h.t.Helper()
	return h.await(h.Engine.Update(h.t.Context(), r))
}

func (h *harness) destroy(name string) *Stack {
	h.t.Helper()
	return h.await(h.Engine.Delete(h.t.Context(), DeleteRequest{Region: region, Name: name}))
}

// expect checks a stack's status, what exists, and that the stack's tree is at rest with nothing left over.
func (h *harness) expect(s *Stack, status Status, things string) {
	h.t.Helper()
	if got := h.summary(); s.Status != status || got != things {
		h.t.Fatalf("got %s (%s) with %q\nwant %s with %q", s.Status, s.Reason, got, status, things)
	}
	if status.Failed() || strings.Contains(s.Reason, "One or more") {
		return
	}
	h.check(h.DB.View(h.t.Context(), func(tx *store.Tx) error {
		all, err := stacks.All(tx)
		for _, other := range all {
			if other.RootID != s.ID {
				continue
			}
			held, _ := resources.List(tx, other.ID)
			kept, _ := deployments.List(tx, other.ID)
			if other.Status.Busy() || other.Status.Failed() || len(kept) > 1 || slices.ContainsFunc(held, func(r *Resource) bool {
				return !r.Live || !r.Stable || r.Pending != nil || r.Status.Busy() || r.Status.Failed() || other.Status == DeleteComplete
			}) {
				return fmt.Errorf("%s is %s, with %d deployments and the resources %s", other.Name, other.Status, len(kept), asJSON(held))
			}
		}
		return err
	}))
}

// hold makes a call wait until it is released or cancelled. reached returns once the call has come.
func (h *harness) hold(held string) (reached, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	h.change(func() {
		h.around = func(ctx context.Context, call string) error {
			if call == held {
				arrive()
				select {
				case <-released:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return nil
		}
	})
	return func() {
		select {
		case <-arrived:
		case <-time.After(patience):
			h.t.Fatalf("%q never came", held)
		}
	}, func() { close(released) }
}

// takeCalls returns the calls that have had an effect since it was last called.
func (h *harness) takeCalls() (text string) {
	h.change(func() { text, h.calls = strings.Join(h.calls, ", "), nil })
	return text
}

func (h *harness) tagsOf(logicalID string) (tags map[string]string) {
	h.change(func() {
		for t := range maps.Values(h.things) {
			if t.logicalID == logicalID {
				tags = t.Tags
			}
		}
	})
	return tags
}

func (h *harness) equal(what string, got, want any) {
	h.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		h.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (h *harness) says(got any, words ...string) {
	h.t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(got), word) {
			h.t.Errorf("%q is not in: %v", word, got)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
