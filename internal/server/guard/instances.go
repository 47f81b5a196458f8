package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
)

// Acceptance is the last time that the store was taken into use although it might
// be behind its surroundings: after a restore, or at the operator's word.
type Acceptance struct {
	At time.Time `json:"at"`
	// Unsettled is true until the instances that the store did not know have
	// ended. A server that starts meanwhile must not refuse because of them.
	Unsettled bool `json:"unsettled,omitempty"`
}

const acceptanceID = "last"

var acceptances = store.Table[Acceptance]{Name: "acceptance", Key: func(*Acceptance) store.Key { return store.Key{ID: acceptanceID} }}

// LastAcceptance returns the zero value if there has been none.
func LastAcceptance(tx *store.Tx) (Acceptance, error) {
	last, err := acceptances.Get(tx, acceptanceID)
	if last == nil {
		return Acceptance{}, err
	}
	return *last, nil
}

// listPatience bounds how long a provider that is away delays a start.
const listPatience = 5 * time.Second

// CheckInstances finds an older store by the instances that it does not know, since each is stored
// before it is launched. That works where the recorded generation is as old as the store, or missing.
// If it passes, the store's generations are recorded from then on.
func (g *Guard) CheckInstances(ctx context.Context, db *store.DB, providers map[string]provider.ClusterProvider) error {
	last, err := store.Read(ctx, db, LastAcceptance)
	if err != nil {
		return err
	}
	if !g.accepting && !last.Unsettled {
		// A provider that is away is passed over: its nodes need the server all the more.
		unknown, _ := unknownInstances(ctx, db, providers)
		if len(unknown) > 0 {
			err = g.refuseUnlessAccepted(fmt.Sprintf("is older than the instances beside it: it has no record of %s, such as %s (%s) of the cluster %s",
				english.Plural(len(unknown), "running instance", ""), unknown[0].Hostname, unknown[0].ID, unknown[0].ClusterID))
		}
		if err != nil {
			return err
		}
	}
	db.RecordGenerationIn(g.StateDir.GenerationPath())
	if !g.accepting {
		return nil
	}
	return db.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(store.BeginLineage(tx), acceptances.Put(tx, &Acceptance{At: time.Now().UTC(), Unsettled: true}))
	})
}

// unknownInstances returns those that it could find, and an error if there may be more.
func unknownInstances(ctx context.Context, db *store.DB, providers map[string]provider.ClusterProvider) (unknown []provider.Instance, err error) {
	clusters := cluster.NewService(cluster.Options{DB: db})
	for _, p := range providers {
		listing, cancel := context.WithTimeout(ctx, listPatience)
		listed, listErr := p.List(listing, provider.AllClusters)
		cancel()
		err = errors.Join(err, listErr)
		for _, instance := range listed {
			record, readErr := clusters.Instance(ctx, instance.ID)
			if readErr != nil {
				return unknown, readErr
			}
			if record == nil && instance.Live() {
				unknown = append(unknown, instance)
			}
		}
	}
	return unknown, err
}

// Settle reports whether the store knows every instance, and if so stores that it does.
func Settle(ctx context.Context, db *store.DB, providers map[string]provider.ClusterProvider) (bool, error) {
	last, err := store.Read(ctx, db, LastAcceptance)
	if err != nil || !last.Unsettled {
		return err == nil, err
	}
	unknown, err := unknownInstances(ctx, db, providers)
	if err != nil || len(unknown) > 0 {
		return false, err
	}
	last.Unsettled = false
	err = db.Update(ctx, func(tx *store.Tx) error { return acceptances.Put(tx, &last) })
	return err == nil, err
}
