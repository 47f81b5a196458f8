package store

import (
	"io/fs"
	"slices"
	"testing"

	"github.com/pressly/goose/v3"
)

func TestStacksOfFormat8HaveTheirSecretsMaskedAndTheirBucketPoliciesApplied(t *testing.T) {
	db, path := &DB{}, storePath(t)
	var err error
	db.writer, err = connect(path, "", 1)
	check(t, err)
	files, err := fs.Sub(migrations, "migrations")
	check(t, err)
	migrator, err := goose.NewProvider(goose.DialectSQLite3, db.writer.DB, files)
	check(t, err)
	check(t, errorOf(migrator.UpTo(t.Context(), 8)))
	const policies = "AWS::S3::BucketPolicy/us-east-1"
	for _, row := range [][4]string{
		{"stacks", "s", "", `{"parameters": [{"value": "plain"}, {"value": "now", "sensitive": true, "resolved": "from SSM"}, {"value": "", "sensitive": true}]}`},
		{"stacks", "bare", "", `{}`},
		{"stack_deployments", "d", "s", `{"parameters": [{"value": "now", "sensitive": true}, {"value": "1234", "sensitive": true}]}`},
		{"stack_resources", "r", "s", `{"lookups": {"ssm:a:": "ami-1", "ssm:b:": "{\"k\": 1}"}, "applied": {"secrets": ["{\"k\": 1}", "a script with now"]},
			"attributes": {"Shown": "plain", "Token": "answered"}, "hidden": ["Token"]}`},
		{"buckets", "a", "", `{"name": "a"}`},
		{"buckets", "b", "", `{"name": "b", "settings": {"encryption": "kept"}}`},
		{"buckets", "c", "", `{"name": "c", "settings": {"policy": "its own"}}`},
		{"buckets", "d", "", `{"name": "d"}`},
		{"resources", "1", policies, `{"identifier": "a", "properties": {"PolicyDocument": {"Statement":[]}}}`},
		{"resources", "2", policies, `{"identifier": "b", "properties": {"PolicyDocument": "{\"Statement\": []}"}}`},
		{"resources", "3", policies, `{"identifier": "c", "properties": {"PolicyDocument": {}}}`},
		{"resources", "4", "AWS::S3::Bucket/", `{"identifier": "d", "properties": {}}`},
	} {
		check(t, errorOf(db.writer.ExecContext(t.Context(), `INSERT INTO `+row[0]+` (id, scope, doc) VALUES (?, ?, ?)`, row[1], row[2], row[3])))
	}
	check(t, db.Close())
	db = openAt(t, path)

	type stored struct {
		Value    string
		Settings struct{ Policy, Encryption string }
	}
	for table, want := range map[string][]string{
		"sensitive_values": {"1234", "answered", "from SSM", "now", `{"k": 1}`},
		"buckets":          {"", "its own", `{"Statement": []}kept`, `{"Statement":[]}`},
	} {
		all, err := Read(t.Context(), db, Table[stored]{Name: table}.All)
		check(t, err)
		var got []string
		for _, row := range all {
			got = append(got, row.Value+row.Settings.Policy+row.Settings.Encryption)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", table, got, want)
		}
	}
}
