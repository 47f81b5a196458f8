package store

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"sync"
)

// pool is some connections, and the statements that they have compiled.
type pool struct {
	*sql.DB
	// compiled has a *sql.Stmt by its text. Texts hold no values, so they are few.
	compiled sync.Map

	// committing is held while a transaction that wrote commits, and guards the rest.
	committing     sync.Mutex
	version        uint64
	generationFile generationFile
}

func connect(path, options string, connections int) (*pool, error) {
	name := url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: "_pragma=busy_timeout(5000)&" + options}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return &pool{DB: db}, nil
}

func (p *pool) transact(ctx context.Context, fn func(*Tx) error) error {
	begun, err := p.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	tx := &Tx{ctx: ctx, tx: begun, pool: p, prepared: map[string]*sql.Stmt{}}
	defer p.keepStatements(tx)
	defer func() { _ = begun.Rollback() }() // does nothing after Commit
	if err := fn(tx); err != nil {
		return err
	}
	if !tx.wrote {
		return begun.Commit()
	}
	generation, err := tx.nextGeneration()
	if err != nil {
		return err
	}
	p.committing.Lock()
	defer p.committing.Unlock()
	p.version++
	if err := begun.Commit(); err != nil {
		return err
	}
	_ = p.generationFile.write(generation) // the transaction stands, and the next one tries again
	return nil
}

// keepStatements compiles for later transactions what this one was the first to
// run. That takes a connection, so it must wait until this one has given up its own.
func (p *pool) keepStatements(tx *Tx) {
	for text := range tx.prepared {
		if _, kept := p.compiled.Load(text); kept {
			continue
		}
		if statement, err := p.PrepareContext(tx.ctx, text); err == nil { // or else the next transaction tries
			if _, raced := p.compiled.LoadOrStore(text, statement); raced {
				_ = statement.Close() // it has not been used
			}
		}
	}
}
