package cluster

import (
	"testing"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// BenchmarkLiveInstances shows what store.Memo saves each pass over the largest cluster, while one instance changes and while all are new.
func BenchmarkLiveInstances(b *testing.B) {
	l := newLab(b)
	added := l.add(l.group, 2048)
	for _, c := range []struct {
		name string
		list func(*store.Tx) ([]*Instance, error)
	}{
		{"memo", func(tx *store.Tx) ([]*Instance, error) { return l.live.ListNamed(tx, instances, l.cluster.ID) }},
		{"memo, all new", func(tx *store.Tx) ([]*Instance, error) {
			l.live.Forget(l.cluster.ID)
			return l.live.ListNamed(tx, instances, l.cluster.ID)
		}},
		{"no memo", func(tx *store.Tx) ([]*Instance, error) { return instances.ListNamed(tx, l.cluster.ID) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				l.must(edit(b.Context(), l.Service, instances, added[0].ID, func(i *Instance) { i.Booted = !i.Booted }))
				b.StartTimer()
				l.must(errorOf(store.Read(b.Context(), l.options.DB, c.list)))
			}
		})
	}
}
