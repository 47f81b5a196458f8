package cloudcontrol

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	cc "github.com/aws/aws-sdk-go-v2/service/cloudcontrol"
	"github.com/aws/aws-sdk-go-v2/service/cloudcontrol/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const diskType = "Test::Lab::Disk"

type disk struct{ Class string }

// slowDisks is a stored type whose slow disks stay unstable until the gate opens.
type slowDisks struct {
	resource.Stored[disk]
	gate chan struct{}
}

func (h slowDisks) Create(ctx context.Context, r resource.Request) (resource.Result, error) {
	result, err := h.Stored.Create(ctx, r)
	if !strings.Contains(string(r.Properties), `"slow"`) {
		return result, err
	}
	r.Identified("slow")
	select {
	case <-h.gate:
		return result, err
	case <-ctx.Done():
		return resource.Result{Identifier: "slow"}, ctx.Err()
	}
}

type lab struct {
	*cc.Client
	t      *testing.T
	db     *store.DB
	gate   chan struct{}
	config aws.Config
	stop   func()
}

func newLab(t *testing.T) *lab {
	l := &lab{t: t, db: apitest.DB(t), gate: make(chan struct{})}
	l.start()
	return l
}

func (l *lab) start() {
	handler := slowDisks{gate: l.gate, Stored: resource.Stored[disk]{OnCreate: func(_ *store.Tx, _ resource.Call, p *disk) error {
		switch p.Class {
		case "broken":
			return errors.New("a cause that is not for users")
		case "mined":
			panic("a bug")
		}
		return nil
	}}}
	registry := resource.NewRegistry(l.db, []resource.Type{
		{Schema: schema.Schema{Name: "Test::Lab::Stack", StackOnly: true}},
		{Handler: handler, Schema: schema.Schema{Name: diskType, Identifier: []string{"Name"}, Properties: schema.Properties{
			"Name": schema.String().Generated(schema.Naming{Longest: 30}), "Class": schema.String(), "Zones": schema.Strings(),
			"Password": schema.String().WriteOnly(), "Colour": schema.String().NoEffect("disks are grey"),
		}}},
	}, nil)
	service := apitest.Call(New(l.t.Context(), l.db, registry, apitest.Log(l.t))).OK(l.t)
	ctx, cancel := context.WithCancel(l.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = service.Run(ctx) })
	l.stop = func() { cancel(); running.Wait() }
	l.t.Cleanup(l.stop)
	l.config = apitest.Serve(l.t, SigningName, service)
	l.Client = cc.NewFromConfig(l.config)
}

func (l *lab) create(state string, token ...string) apitest.Outcome[*cc.CreateResourceOutput] {
	in := &cc.CreateResourceInput{TypeName: new(diskType), DesiredState: &state}
	if token != nil {
		in.ClientToken = &token[0]
	}
	return apitest.Call(l.CreateResource(l.t.Context(), in))
}

func (l *lab) update(name, patch, token string) apitest.Outcome[*cc.UpdateResourceOutput] {
	return apitest.Call(l.UpdateResource(l.t.Context(), &cc.UpdateResourceInput{TypeName: new(diskType), Identifier: &name, PatchDocument: &patch, ClientToken: &token}))
}

func (l *lab) delete(name, token string) apitest.Outcome[*cc.DeleteResourceOutput] {
	return apitest.Call(l.DeleteResource(l.t.Context(), &cc.DeleteResourceInput{TypeName: new(diskType), Identifier: &name, ClientToken: &token}))
}

func (l *lab) get(typeName, name string) apitest.Outcome[*cc.GetResourceOutput] {
	return apitest.Call(l.GetResource(l.t.Context(), &cc.GetResourceInput{TypeName: &typeName, Identifier: &name}))
}

// ends checks a request's status and error code once it has ended.
func (l *lab) ends(event *types.ProgressEvent, want string) *types.ProgressEvent {
	l.t.Helper()
	for tries := 0; tries == 0 || tries < 10 && status(event.OperationStatus).open(); tries++ {
		event = apitest.Call(l.GetResourceRequestStatus(l.t.Context(), &cc.GetResourceRequestStatusInput{RequestToken: event.RequestToken})).OK(l.t).ProgressEvent
	}
	apitest.Equal(l.t, "the outcome ("+aws.ToString(event.StatusMessage)+")", strings.TrimSpace(fmt.Sprint(event.OperationStatus, " ", event.ErrorCode)), want)
	return event
}

func (l *lab) stored(event *types.ProgressEvent, change func(*request)) {
	l.t.Helper()
	apitest.Call(0, l.db.Update(l.t.Context(), func(tx *store.Tx) error {
		r, err := requests.Get(tx, *event.RequestToken)
		if err != nil {
			return err
		}
		change(r)
		return requests.Put(tx, r)
	})).OK(l.t)
}

func TestEachChangeHappensOncePerClientToken(t *testing.T) {
	l := newLab(t)
	const state = `{"Zones": ["a"], "Password": "hunter2", "Colour": "red"}`
	made := l.ends(l.create(state, "one").OK(t).ProgressEvent, "SUCCESS")
	name := *made.Identifier
	apitest.Equal(t, "the notice", *made.StatusMessage, "Colour: has no effect here: disks are grey")
	apitest.Equal(t, "a repeated create", l.create(state, "one").OK(t).ProgressEvent, made)
	l.create(`{}`, "one").Fails(t, "ClientTokenConflictException", `"one"`)
	l.stored(made, func(r *request) {
		if kept := string(r.Properties) + string(r.Model); strings.Contains(kept, "hunter2") {
			t.Errorf("an ended request keeps a secret: %s", kept)
		}
		r.CreatedAt = r.CreatedAt.Add(-37 * time.Hour)
	})
	l.ends(l.create(`{}`, "one").OK(t).ProgressEvent, "SUCCESS")

	for range 2 {
		l.ends(l.update(name, `[{"op": "add", "path": "/Zones/-", "value": "b"}]`, "two").OK(t).ProgressEvent, "SUCCESS")
	}
	apitest.Equal(t, "the properties", *l.get(diskType, `{"Name": "`+name+`"}`).OK(t).ResourceDescription.Properties,
		`{"Colour":"red","Name":"`+name+`","Zones":["a","b"]}`)
	for range 2 {
		l.ends(l.delete(name, "three").OK(t).ProgressEvent, "SUCCESS")
	}
	l.ends(l.delete(name, "four").OK(t).ProgressEvent, "FAILED NotFound")
}

func TestErrors(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	l.ends(l.create("\uFEFF"+`{"Name": "d"}`).OK(t).ProgressEvent, "SUCCESS")
	if twin := l.ends(l.create(`{"Name": "d"}`).OK(t).ProgressEvent, "FAILED AlreadyExists"); twin.Identifier != nil {
		t.Error("a refused create names the resource that was there, which a client would then delete")
	}
	for _, class := range []string{"broken", "mined"} {
		if event := l.ends(l.create(`{"Class": "`+class+`"}`).OK(t).ProgressEvent, "FAILED InternalFailure"); !strings.Contains(*event.StatusMessage, *event.RequestToken) {
			t.Errorf("the message is %q", *event.StatusMessage)
		}
	}
	for state, want := range map[string]string{
		`{"Clas": "x"}`: "did you mean Class?", `{"Class": "x", "Class": "y"}`: "given twice", `[]`: "DesiredState: ", `{"Class": `: "after byte",
		`{"Zones": ` + strings.Repeat("[", 99): "nests deeper", strings.Repeat(" ", 300_000): "262144",
	} {
		l.create(state).Fails(t, "ValidationException", want)
	}
	l.update("d", `[{"op": "replace", "path": "/Name", "value": "e"}]`, "1").Fails(t, "NotUpdatableException", "Name")
	l.update("e", `[]`, "1").Fails(t, "ResourceNotFoundException", `"e"`)
	l.get(diskType, "e").Fails(t, "ResourceNotFoundException", `"e"`)
	l.get(diskType, `{"Id": "d"}`).Fails(t, "ValidationException", "Name")
	l.get("Test::Lab::Disc", "d").Fails(t, "TypeNotFoundException", "did you mean "+diskType)
	l.get("Test::Lab::Stack", "d").Fails(t, "UnsupportedActionException", "stack")
	apitest.Call(l.GetResourceRequestStatus(ctx, &cc.GetResourceRequestStatusInput{RequestToken: new("x")})).Fails(t, "RequestTokenNotFoundException")
	l.Client = cc.NewFromConfig(apitest.WithKey(l.config, apitest.RoleKey, apitest.Secret))
	l.get(diskType, "d").Fails(t, "AccessDeniedException")
}

func TestRequestOutlivesTheServer(t *testing.T) {
	l := newLab(t)
	old := l.ends(l.create(`{}`).OK(t).ProgressEvent, "SUCCESS")
	l.stored(old, func(r *request) { r.ChangedAt = r.ChangedAt.Add(-8 * 24 * time.Hour) })
	begun := l.create(`{"Name": "slow"}`).OK(t).ProgressEvent
	apitest.Equal(t, "the first reply", fmt.Sprint(begun.OperationStatus, " ", *begun.Identifier), "IN_PROGRESS slow")
	l.stop()
	apitest.Call(0, l.db.Update(t.Context(), deleteExpired)).OK(t)
	l.start()
	l.delete("slow", "1").Fails(t, "ConcurrentOperationException", *begun.RequestToken)
	close(l.gate)
	l.ends(begun, "SUCCESS")
	apitest.Call(l.GetResourceRequestStatus(t.Context(), &cc.GetResourceRequestStatusInput{RequestToken: old.RequestToken})).Fails(t, "RequestTokenNotFoundException")
}

func TestCancelSaysWhatIsLeft(t *testing.T) {
	l := newLab(t)
	in := &cc.CancelResourceRequestInput{RequestToken: l.create(`{"Name": "slow"}`).OK(t).ProgressEvent.RequestToken}
	event := apitest.Call(l.CancelResourceRequest(t.Context(), in)).OK(t).ProgressEvent
	apitest.Equal(t, "the status", event.OperationStatus, types.OperationStatusCancelInProgress)
	apitest.Equal(t, "what is left", *l.ends(event, "CANCEL_COMPLETE").Identifier, "slow")
	apitest.Call(l.CancelResourceRequest(t.Context(), in)).Fails(t, "ConcurrentModificationException", "CANCEL_COMPLETE")
	l.ends(l.delete("slow", "1").OK(t).ProgressEvent, "SUCCESS")
}

func TestListings(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	for _, name := range []string{"c", "a", "a", "e", "e", "b", "d"} {
		l.create(`{"Name": "` + name + `"}`).OK(t)
	}
	var names string
	for pages := cc.NewListResourcesPaginator(l, &cc.ListResourcesInput{TypeName: new(diskType), MaxResults: new(int32(2))}); pages.HasMorePages(); names += " " {
		for _, found := range apitest.Call(pages.NextPage(ctx)).OK(t).ResourceDescriptions {
			names += *found.Identifier
		}
	}
	apitest.Equal(t, "the pages of resources", names, "ab cd e ")
	names = ""
	in := &cc.ListResourceRequestsInput{MaxResults: new(int32(3)), ResourceRequestStatusFilter: &types.ResourceRequestStatusFilter{
		Operations: []types.Operation{types.OperationCreate}, OperationStatuses: []types.OperationStatus{types.OperationStatusSuccess},
	}}
	for pages := cc.NewListResourceRequestsPaginator(l, in); pages.HasMorePages(); names += " " {
		for _, event := range apitest.Call(pages.NextPage(ctx)).OK(t).ResourceRequestStatusSummaries {
			names += *event.Identifier
		}
	}
	apitest.Equal(t, "the pages of requests", names, "cae bd ")
	apitest.Call(l.ListResources(ctx, &cc.ListResourcesInput{TypeName: new(diskType), NextToken: new("eA==")})).Fails(t, "ValidationException", "NextToken")
}
