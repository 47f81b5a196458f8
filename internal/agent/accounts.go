package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/muster-hpc/muster/internal/agent/users"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// accountsPath keeps the accounts that the server last sent, through a reboot.
const accountsPath = "/var/lib/muster/accounts.json"

func latestAccounts(boot link.Boot) (accounts link.Accounts) {
	if text, err := os.ReadFile(accountsPath); err != nil || json.Unmarshal(text, &accounts) != nil {
		return boot.Accounts
	}
	return accounts
}

func (a *agent) currentAccounts() link.Accounts {
	a.accountsMu.Lock()
	defer a.accountsMu.Unlock()
	return a.accounts
}

// setAccounts replaces those that the instance was launched with.
func (a *agent) setAccounts(ctx context.Context, accounts link.Accounts) error {
	a.accountsMu.Lock()
	a.accounts = accounts
	text, err := json.Marshal(accounts)
	err = errors.Join(err, users.Ensure(accounts), writeFile(link.File{Path: accountsPath, Mode: 0o600, Content: text}))
	a.accountsMu.Unlock()
	if a.boot.Role == link.Controller {
		return err
	}
	a.openSSH(ctx)
	return errors.Join(err, users.MakeHomes(accounts))
}
