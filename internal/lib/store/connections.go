package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
)

// connections is a set of connections to the file, and the statements that they have compiled.
type connections struct {
	*sql.DB
	// compiled has a *sql.Stmt by its text. Texts hold no values, so they are few.
	compiled sync.Map

	// commitEdges counts the beginnings and the ends of commits, so it is odd during one. It is read without waiting for that.
	commitEdges atomic.Uint64
	// committing is held while a transaction that wrote commits, and guards the rest.
	committing     sync.Mutex
	version        uint64
	generationFile generationFile
}

func connect(path, options string, most int) (*connections, error) {
	name := url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: "_pragma=busy_timeout(5000)&" + options}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(most)
	db.SetMaxIdleConns(most)
	return &connections{DB: db}, nil
}

func (c *connections) transact(ctx context.Context, fn func(*Tx) error) error {
	begun, err := c.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	// The context's end rolls the transaction back. Statements are not given it too: they
	// are short, and the driver would start a goroutine for each one, to interrupt it.
	tx := &Tx{ctx: context.WithoutCancel(ctx), tx: begun, from: c, prepared: map[string]*sql.Stmt{}}
	defer c.keepStatements(ctx, tx)
	defer func() { _ = begun.Rollback() }() // does nothing after Commit
	err = fn(tx)
	if err == nil {
		err = c.commit(tx)
	}
	// Once the context has ended, a statement says only that the transaction is over, and not why.
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

func (c *connections) commit(tx *Tx) error {
	if !tx.wrote {
		return tx.tx.Commit()
	}
	generation, err := tx.nextGeneration()
	if err != nil {
		return err
	}
	c.committing.Lock()
	defer c.committing.Unlock()
	c.version++
	c.commitEdges.Add(1)
	defer c.commitEdges.Add(1)
	if err := tx.tx.Commit(); err != nil {
		return err
	}
	_ = c.generationFile.write(generation) // the transaction stands, and the next one tries again
	return nil
}

// keepStatements compiles for later transactions what this one was the first to
// run. That takes a connection, so it must wait until this one has given up its own.
func (c *connections) keepStatements(ctx context.Context, tx *Tx) {
	for text := range tx.prepared {
		if _, kept := c.compiled.Load(text); kept {
			continue
		}
		if statement, err := c.PrepareContext(ctx, text); err == nil { // or else the next transaction tries
			if _, raced := c.compiled.LoadOrStore(text, statement); raced {
				_ = statement.Close() // it has not been used
			}
		}
	}
}
