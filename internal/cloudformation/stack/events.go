package stack

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// maxEvents is how many events are kept for a stack and those nested in it.
const maxEvents = 10000

// Event is a change in the status of a stack or of a resource. It holds no secret.
type Event struct {
	// Number rises by one with each event of the outermost stack's tree.
	Number    int64     `json:"number"`
	Time      time.Time `json:"time"`
	RootID    string    `json:"rootId"`
	StackID   string    `json:"stackId"`
	StackName string    `json:"stackName"`
	// Path is the stack's.
	Path        []string `json:"path,omitempty"`
	OperationID string   `json:"operationId,omitempty"`
	Action      Action   `json:"action,omitempty"`
	Token       string   `json:"token,omitempty"`

	// LogicalID is the stack's name in an event of the stack itself.
	LogicalID  string `json:"logicalId"`
	PhysicalID string `json:"physicalId,omitempty"`
	Type       string `json:"type"`
	Status     Status `json:"status"`
	Reason     string `json:"reason,omitempty"`
}

// OfStack reports whether the event is of the stack itself, and not of one of its resources.
func (e *Event) OfStack() bool { return e.PhysicalID == e.StackID }

// ID is unique among all events.
func (e *Event) ID() string {
	return fmt.Sprintf("%s-%d", e.RootID[strings.LastIndexByte(e.RootID, '/')+1:], e.Number)
}

var events = store.Table[Event]{Name: "stack_events", Key: func(e *Event) store.Key {
	return store.Key{ID: e.ID(), Scope: e.RootID, Name: newestFirst(e.Number)}
}}

func newestFirst(number int64) string { return fmt.Sprintf("%019d", math.MaxInt64-number) }

func lastEventNumber(tx *store.Tx, rootID string) (int64, error) {
	last, err := events.After(tx, rootID, "", 1)
	if len(last) == 0 {
		return 0, err
	}
	return last[0].Number, nil
}

func addEvent(tx *store.Tx, s *Stack, e Event) error {
	last, err := lastEventNumber(tx, s.RootID)
	if err != nil {
		return err
	}
	e.Number, e.Time = last+1, time.Now()
	e.RootID, e.StackID, e.StackName, e.Path = s.RootID, s.ID, s.Name, s.Path
	e.OperationID, e.Action, e.Token = s.Operation.ID, s.Operation.Action, s.Operation.Token
	if e.Number > maxEvents {
		oldest := Event{RootID: s.RootID, Number: e.Number - maxEvents}
		if err := events.Delete(tx, oldest.ID()); err != nil {
			return err
		}
	}
	return events.Put(tx, &e)
}

// setStatus stores the stack with a new status, and the event that says so.
func (s *Stack) setStatus(tx *store.Tx, status Status, reason string) error {
	s.Status, s.Reason = status, reason
	if err := stacks.Put(tx, s); err != nil {
		return err
	}
	return addEvent(tx, s, Event{LogicalID: s.Name, PhysicalID: s.ID, Type: Type, Status: status, Reason: reason})
}

// setStatus stores the resource with a new status, and the event that says so.
// A resource that has left its stack is forgotten.
func (r *Resource) setStatus(tx *store.Tx, s *Stack, status Status, reason string) error {
	r.Status, r.Reason, r.UpdatedAt = status, reason, time.Now()
	err := addEvent(tx, s, Event{LogicalID: r.LogicalID, PhysicalID: r.ShownID(), Type: r.Type, Status: status, Reason: reason})
	switch {
	case err != nil:
		return err
	case status == DeleteComplete || status == DeleteSkipped:
		return resources.Delete(tx, r.ID)
	}
	return resources.Put(tx, r)
}

// Events returns, newest first, up to limit events that keep accepts. They are
// of the stack's whole tree, and numbered below before unless that is 0.
func (e *Engine) Events(ctx context.Context, s *Stack, before int64, limit int, keep func(*Event) bool) (found []*Event, err error) {
	const batch = 200
	from := ""
	if before > 0 {
		from = newestFirst(before)
	}
	err = e.DB.View(ctx, func(tx *store.Tx) error {
		for {
			some, err := events.After(tx, s.RootID, from, batch)
			if len(some) == 0 {
				return err
			}
			for _, event := range some {
				if keep(event) {
					if found = append(found, event); len(found) == limit {
						return nil
					}
				}
			}
			from = newestFirst(some[len(some)-1].Number)
		}
	})
	return found, err
}

// Progress is what has happened since some event.
type Progress struct {
	// Stack is as it was after the last of Events, unless More is set.
	Stack *Stack
	// Events are of the whole tree, oldest first.
	Events []*Event
	More   bool
}

// Follow returns the events numbered above after. While there are none and the
// stack is busy it waits, for as long as patience at most.
func (e *Engine) Follow(ctx context.Context, region, nameOrID string, after int64, patience time.Duration) (p Progress, err error) {
	const most = 1000
	err = e.await(ctx, patience, func(tx *store.Tx) (bool, error) {
		if p.Stack, err = find(tx, region, nameOrID); err != nil {
			return false, err
		}
		nameOrID = p.Stack.ID // a deleted stack has no name
		last, err := lastEventNumber(tx, p.Stack.RootID)
		if err != nil || last <= after {
			return !p.Stack.Status.Busy(), err
		}
		first := max(after, last-maxEvents, 0)
		upTo := min(last, first+most)
		p.Events, err = events.After(tx, p.Stack.RootID, newestFirst(upTo+1), int(upTo-first))
		p.More = upTo < last
		slices.Reverse(p.Events)
		return true, err
	})
	return p, err
}

// Await returns the stack once it is not busy, or as it is when patience runs out.
func (e *Engine) Await(ctx context.Context, region, nameOrID string, patience time.Duration) (s *Stack, err error) {
	err = e.await(ctx, patience, func(tx *store.Tx) (bool, error) {
		if s, err = find(tx, region, nameOrID); err != nil {
			return false, err
		}
		return !s.Status.Busy(), nil
	})
	return s, err
}

// await looks again after each write, until done says so or patience runs out.
func (e *Engine) await(ctx context.Context, patience time.Duration, done func(*store.Tx) (bool, error)) error {
	// A busy stack writes far more often than anyone needs to hear of it.
	const leastPause = 10 * time.Millisecond
	deadline := time.After(patience)
	for {
		written := e.nextWrite()
		if isDone, err := store.Read(ctx, e.DB, done); isDone || err != nil {
			return err
		}
		pause := time.After(leastPause)
		select {
		case <-written:
			<-pause
		case <-deadline:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
