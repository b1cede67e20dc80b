//go:build !old

package main

import "github.com/IBM/sarama"

func cooperative() []sarama.BalanceStrategy {
	return []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
}
