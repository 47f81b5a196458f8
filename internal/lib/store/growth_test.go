package store

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// plansOf returns how SQLite carries out the statements that use runs.
func plansOf(t *testing.T, db *DB, use func(*Tx) error) (plans string) {
	t.Helper()
	check(t, db.Update(t.Context(), func(tx *Tx) error {
		check(t, use(tx))
		for text := range tx.prepared {
			rows, err := tx.tx.QueryContext(t.Context(), "EXPLAIN QUERY PLAN "+text, make([]any, strings.Count(text, "?"))...)
			check(t, err)
			for rows.Next() {
				var step string
				check(t, rows.Scan(new(int), new(int), new(int), &step))
				plans += step + "\n"
			}
			check(t, errors.Join(rows.Err(), rows.Close()))
		}
		return nil
	}))
	return plans
}

func errorOf[T any](_ T, err error) error { return err }

func TestWhatGrowsIsReadThroughAnIndex(t *testing.T) {
	db, now := openAt(t, storePath(t)), time.Now()
	instances, log := Table[doc]{Name: "instances"}, Log{Name: "log"}
	at := func(path string) Field[doc] { return Field[doc]{instances, path} }
	leases, runs, samples := History[doc]{Name: "ledger_leases"}, History[doc]{Name: "ledger_runs"}, History[doc]{Name: "ledger_samples"}
	type query struct {
		want string
		use  func(*Tx) error
	}
	queries := []query{
		{"(id=?)", func(tx *Tx) error { return errorOf(instances.Get(tx, "")) }},
		{"(scope=? AND name>?)", func(tx *Tx) error { return errorOf(new(Memo[doc]).ListNamed(tx, instances, "")) }},
		{"(scope=? AND name>?)", func(tx *Tx) error { return errorOf(instances.PageNamed(tx, "", "", 1)) }},
		{"by_hostname (scope=? AND <expr>=?)", func(tx *Tx) error { return errorOf(at("$.hostname").Newest(tx, "", "", 0, 1)) }},
		{"by_group (scope=? AND <expr>=?)", func(tx *Tx) error { return errorOf(at("$.compute.groupName").Newest(tx, "", "", 0, 1)) }},
		{"by_role (scope=? AND <expr>=?)", func(tx *Tx) error { return errorOf(at("$.role").Newest(tx, "", "", 0, 1)) }},
		{"by_role (scope=? AND <expr>=?)", func(tx *Tx) error { return errorOf(at("$.role").Count(tx, "", "", 1)) }},
		{"by_end (scope=? AND <expr>>?)", func(tx *Tx) error { return errorOf(at("$.endedAt").UnnamedSince(tx, "", now, 1)) }},
		{"by_end (scope=? AND <expr>>?)", func(tx *Tx) error { return at("$.endedAt").TrimUnnamed(tx, "", 1) }},
		{"(scope=? AND name=? AND ended>?)", func(tx *Tx) error { return errorOf(leases.NamedDuring(tx, "", "", now, now)) }},
		{"(scope=? AND ended>?)", func(tx *Tx) error { return errorOf(samples.During(tx, "", now, now)) }},
		{"(log=? AND position>?)", func(tx *Tx) error { return errorOf(log.Read(tx, 0, 1)) }},
		{"(log=? AND position<?)", func(tx *Tx) error { return log.Append(tx, []byte("a")) }},
	}
	for _, h := range []History[doc]{leases, runs} {
		queries = append(queries,
			query{"(scope=? AND ended=?)", func(tx *Tx) error { return errorOf(h.Open(tx, "")) }},
			query{"(scope=? AND ended>? AND ended<?)", func(tx *Tx) error { return errorOf(h.Ending(tx, "", now, now, now)) }},
			query{"(scope=? AND ended<?)", func(tx *Tx) error { return errorOf(h.NthEndBefore(tx, "", now, 1)) }},
			query{"(scope=? AND ended<?)", func(tx *Tx) error { return h.DeleteBefore(tx, "", now) }})
	}
	for _, name := range []string{"clusters", "node_groups", "queues", "instances", "resource_requests"} {
		queries = append(queries, query{"(scope=? AND seq>?)", func(tx *Tx) error { return errorOf(Table[doc]{Name: name}.Page(tx, "", "", 1)) }})
	}
	for i, q := range queries {
		plans := plansOf(t, db, q.use)
		if !strings.Contains(plans, q.want) || strings.Contains(plans, "TEMP B-TREE") || strings.Contains(strings.ReplaceAll(plans, "SCAN (subquery", ""), "SCAN") {
			t.Errorf("query %d must search by %s, and neither scan nor sort:\n%s", i, q.want, plans)
		}
	}
}

func TestAMemoDecodesOnlyWhatHasChanged(t *testing.T) {
	// A value that is decoded again has another Mark.
	type marked struct {
		Name, Note string
		Mark       *int
	}
	table := Table[marked]{Name: "records", Key: func(m *marked) Key { return Key{ID: m.Name, Name: m.Name} }}
	db, memo := openAt(t, storePath(t)), new(Memo[marked])
	list := func(tx *Tx) ([]*marked, error) { return memo.ListNamed(tx, table, "") }
	listAfter := func(change func(*Tx) error) []*marked {
		check(t, db.Update(t.Context(), change))
		all, err := Read(t.Context(), db, list)
		check(t, err)
		return all
	}
	set := func(tx *Tx, name, note string) error { return table.Put(tx, &marked{name, note, new(1)}) }

	first := listAfter(func(tx *Tx) error { return errors.Join(set(tx, "a", "old"), set(tx, "b", "old"), set(tx, "c", "old")) })
	second := listAfter(func(tx *Tx) error { return errors.Join(set(tx, "b", "new"), table.Delete(tx, "c")) })
	if len(second) != 2 || second[0].Note != "old" || second[0].Mark != first[0].Mark || second[1].Note != "new" {
		t.Errorf("got %+v and %+v, of %d", second[0], second[1], len(second))
	}

	_ = db.Update(t.Context(), func(tx *Tx) error {
		return errors.Join(set(tx, "a", "undone"), errorOf(list(tx)), errors.New("roll back"))
	})
	if third := listAfter(func(*Tx) error { return nil }); third[0].Note != "old" {
		t.Errorf("a change that was rolled back is listed: %+v", third[0])
	}
}

func TestAMemoSkipsItsQueryOnlyWhileNothingIsCommitted(t *testing.T) {
	type note struct{ Text string }
	table := Table[note]{Name: "records", Key: func(*note) Key { return Key{ID: "a", Name: "a"} }}
	db, memo := openAt(t, storePath(t)), new(Memo[note])
	set := func(text string) {
		check(t, db.Update(t.Context(), func(tx *Tx) error { return table.Put(tx, &note{text}) }))
	}
	// view lists the note after its first query, and after whatever happens meanwhile.
	view := func(want string, wantQuery bool, meanwhile func()) {
		t.Helper()
		check(t, db.View(t.Context(), func(tx *Tx) error {
			check(t, errorOf(table.Get(tx, "a")))
			meanwhile()
			listed, err := memo.ListNamed(tx, table, "")
			if queried := len(tx.prepared) > 1; len(listed) != 1 || listed[0].Text != want || queried != wantQuery {
				t.Fatalf("got %v with a query %t, want %q and %t", listed, queried, want, wantQuery)
			}
			listed[0] = nil // The slice is the caller's own.
			return err
		}))
	}
	nothing := func() {}
	set("first")
	view("first", true, nothing)
	view("first", false, nothing)
	set("second")
	view("second", true, nothing)
	view("second", true, func() {
		set("third")
		view("third", true, nothing)
	})
	view("third", true, nothing)
	view("third", false, nothing)
}

func TestAMemoDecodesASharedTailOnce(t *testing.T) {
	type tailed struct {
		Name  string
		Inner map[string]int `json:",omitempty"`
		Tail  *int           `json:",omitempty"`
	}
	table := Table[tailed]{Name: "records", Key: func(d *tailed) Key { return Key{ID: d.Name, Name: d.Name} }}
	want := []*tailed{
		{Name: "a", Tail: new(1)}, {Name: `b,"Tail":`, Tail: new(1)}, {Name: "c", Tail: new(2)}, {Name: "d"},
		{Name: "e", Inner: map[string]int{"A": 3, "Tail": 4}, Tail: new(1)}, {Name: "f", Inner: map[string]int{"A": 3, "Tail": 4}},
	}
	got, err := Write(t.Context(), openAt(t, storePath(t)), func(tx *Tx) ([]*tailed, error) {
		for _, d := range want {
			check(t, table.Put(tx, d))
		}
		return (&Memo[tailed]{AlikeFrom: "Tail"}).ListNamed(tx, table, "")
	})
	if err != nil || !reflect.DeepEqual(got, want) || got[0].Tail != got[1].Tail {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPagesByName(t *testing.T) {
	db := openAt(t, storePath(t))
	check(t, put(t, db, doc{ID: "1", Name: "c"}, doc{ID: "2"}, doc{ID: "3", Name: "a"}, doc{ID: "4", Name: "b"}))
	read := func(token string) (Page[doc], error) {
		return Read(t.Context(), db, func(tx *Tx) (Page[doc], error) { return docs.PageNamed(tx, "", token, 2) })
	}
	first, err := read("")
	check(t, err)
	second, err := read(first.Next)
	check(t, err)
	if len(first.Items) != 2 || len(second.Items) != 1 || second.Items[0].Name != "c" || second.Next != "" {
		t.Errorf("got %+v, then %+v", first, second)
	}
	if _, token, _ := page(t, db, "", "", 1); !fault.Is(errorOf(read(token)), fault.KindInvalid) {
		t.Error("a token of the other order is taken")
	}
}

func TestPlacesAreCountedFromBeforeTheirMigration(t *testing.T) {
	db := &DB{}
	path := storePath(t)
	var err error
	db.writer, err = connect(path, "", 1)
	check(t, err)
	files, err := fs.Sub(migrations, "migrations")
	check(t, err)
	migrator, err := goose.NewProvider(goose.DialectSQLite3, db.writer.DB, files)
	check(t, err)
	check(t, errorOf(migrator.UpTo(t.Context(), 7)))
	run := func(statement string) {
		t.Helper()
		check(t, errorOf(db.writer.ExecContext(t.Context(), statement)))
	}
	const placed = `'{"compute":{"placed":true,"type":"x"}}'`
	run(`INSERT INTO instances (id, scope, name, doc) VALUES ('a', '', 'a', ` + placed + `), ('b', '', 'b', ` + placed + `), ('ended', '', NULL, ` + placed + `), ('unplaced', '', 'u', '{}')`)
	check(t, db.Close())
	db = openAt(t, path)

	type holding struct {
		Type string
		Held int
	}
	for _, step := range []struct{ statement, want string }{
		{`UPDATE instances SET doc = json_set(doc, '$.state', 'running')`, "x2"},
		{`INSERT INTO instances (id, scope, name, doc) VALUES ('c', '', 'c', ` + placed + `)`, "x3"},
		{`UPDATE instances SET doc = json_set(doc, '$.compute.type', 'y') WHERE id = 'a'`, "x2y1"},
		{`UPDATE instances SET name = NULL WHERE id = 'a'`, "x2"},
		{`DELETE FROM instances WHERE id IN ('a', 'b')`, "x1"},
		{`DELETE FROM instances`, ""},
	} {
		run(step.statement)
		all, err := Read(t.Context(), db, Table[holding]{Name: "instance_places"}.All)
		got := ""
		for _, h := range all {
			got += fmt.Sprint(h.Type, h.Held)
		}
		if got != step.want || err != nil {
			t.Errorf("after %s: got %q, %v; want %q", step.statement, got, err, step.want)
		}
	}
}
